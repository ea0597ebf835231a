-- Drops a broker's credentials that others have proved to replace.
--
-- In:  broker; outdated, a list of credentials.
-- Out: nothing.
-- Uses: Brokers

Brokers.forget(args.broker, args.outdated)
