import pytest
from pytest_celery import CeleryTestWorker


def pytest_configure(config):
    config.addinivalue_line("markers", "worker(*arguments, **env): celery_setup's worker, and the stack's environment")


@pytest.fixture
def celery_worker(request, stack, celery_setup_app):
    marker = request.node.get_closest_marker("worker", pytest.mark.worker.mark)
    stack.env |= marker.kwargs
    return CeleryTestWorker(stack.add_worker(*marker.args), celery_setup_app)
