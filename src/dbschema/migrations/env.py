"""Alembic runs this on the connection that `engines.migrate` hands over."""

from alembic import context

from dbschema.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
with context.begin_transaction():
    context.run_migrations()
