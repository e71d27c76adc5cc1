import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import make_url, select

from dbschema import engines, statements, tables

pytestmark = pytest.mark.both_databases


@pytest.fixture
def engine(tmp_path, database):
    engine = (
        engines.postgresql_engine(make_url(database)) if database else engines.sqlite_engine(tmp_path / "test.sqlite")
    )
    engines.migrate(engine)
    yield engine
    engine.dispose()


def test_the_migrations_build_the_declared_tables(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    assert engines.revision(engine) == engines.REVISION


@pytest.mark.parametrize("durable", [False, True])
def test_a_transaction_that_fails_leaves_nothing(engine, durable):
    with pytest.raises(engine.dialect.loaded_dbapi.IntegrityError), statements.writing(engine, durable=durable) as link:
        link.change(statements.InsertNew(tables.store), {"id": "a"})
        link.change(statements.InsertNew(tables.dependencies), {"target_id": "no", "dependency_id": "such"})
    with statements.writing(engine) as link:
        assert link.rows(select(tables.store.c.id)) == []
