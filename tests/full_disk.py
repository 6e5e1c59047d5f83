import resource
from contextlib import contextmanager


@contextmanager
def full_disk(size):
    """No file can grow beyond `size` bytes: writes fail as they do on a full disk."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
