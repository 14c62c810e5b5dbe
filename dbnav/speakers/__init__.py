"""Speaker identification: enrolling speakers, naming them, and comparing models."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
