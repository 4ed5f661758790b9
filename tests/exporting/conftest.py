"""Databases that run a query on a frame."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pytest

TYPES = {"f": "double precision", "i": "bigint", "b": "boolean", "M": "timestamp"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(scope="session")
def postgres():
    """Start a server of our own, which listens only on a socket in a private folder."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1] is None:
        pytest.skip("PostgreSQL is not installed.")
    programs, user = Path(found[-1]).parent, "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(name, *words):
            command = [programs / name, "-D", f"{folder}/data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-E", "UTF8", "-A", "trust", "--no-sync", "--no-locale")
        run("pg_ctl", "-l", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses=", "start")
        try:
            with psycopg.connect(host=folder, user="tester", dbname="postgres") as connection:
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self._connection = dialect, connection

    def run(self, query, frame, table="data"):
        kinds = {name: TYPES.get(each.kind, "text") for name, each in frame.dtypes.items()}
        zoned = frame.select_dtypes("datetimetz")
        kinds |= dict.fromkeys(zoned, "timestamptz")
        cells = frame.astype(object).where(frame.notna(), None)
        rows = [
            [str(x) if isinstance(x, pd.Timestamp) else x for x in row]
            for row in cells.to_numpy().tolist()
        ]
        cursor = self._connection.cursor()
        cursor.execute(f"drop table if exists {quoted(table)}")
        columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in kinds.items())
        cursor.execute(f"create table {quoted(table)} ({columns})")
        if self.dialect == "postgres":
            with cursor.copy(f"copy {quoted(table)} from stdin") as copy:
                for row in rows:
                    copy.write_row(row)
        elif self.dialect == "sqlite":
            cursor.executemany(
                f"insert into {quoted(table)} values ({', '.join('?' * len(kinds))})", rows
            )
        else:
            cursor.register("given", frame)
            cursor.execute(f"insert into {quoted(table)} select * from given")
        cursor.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request):
    if request.param == "postgres":
        connection = request.getfixturevalue("postgres")
        yield Database("postgres", connection)
        connection.rollback()
        return
    connection = (duckdb if request.param == "duckdb" else sqlite3).connect(":memory:")
    yield Database(request.param, connection)
    connection.close()
