"""One module for each kind of event but the post, and the table that lists them.

Every process that decodes events imports these modules, so they import compiled code lazily.
"""
