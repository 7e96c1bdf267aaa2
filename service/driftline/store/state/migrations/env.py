"""Alembic runs this file, on the connection that the store hands it. A new store is made in the newest format."""

from alembic import context

from driftline.store.state.ledger_tables import create_ledger
from driftline.store.state.tables import metadata

connection = context.config.attributes["connection"]
context.configure(connection=connection)
with context.begin_transaction():
    if context.get_context().get_current_revision():
        context.run_migrations()
    else:
        metadata.create_all(connection, checkfirst=False)
        create_ledger(connection)
        context.get_context().stamp(context.script, "head")
