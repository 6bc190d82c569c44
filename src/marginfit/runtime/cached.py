"""``functools.cached_property`` without the lock that it has in Python 3.11.

That lock is shared by all instances of a class, so threads queue for it, and a property whose
value is computed on other threads can deadlock.
"""

from functools import cached_property as _locked
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(_locked):
        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))
