"""Opening a store only to look at it, as the command line does."""

from contextvars import ContextVar

# While this is set, no store is made or migrated, and no app registers its handlers. The user's own code makes the
# store and the app, perhaps as it is imported, so there is no argument that could say so.
only_looking: ContextVar[bool] = ContextVar("only_looking", default=False)

# With that, for whoever will only copy the store: one of an older format opens too, and refuses no domain.
only_copying: ContextVar[bool] = ContextVar("only_copying", default=False)
