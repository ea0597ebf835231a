import random
import string


def prose(pages, common="the and that with this which of from", seed=0):
    """Pages of made-up words, among the commonest words of a language."""
    dice = random.Random(f"{seed} {common}")

    def word():
        return "".join(dice.choices(string.ascii_lowercase, k=dice.randint(4, 9)))

    return [" ".join(f"{word()} {word()} {dice.choice(common.split())}" for _ in range(80)) for _ in range(pages)]
