"""Serves the Tryton database `erp.sqlite` in a folder, or gives it a key for the REST API.

Tryton reads its configuration while it is imported, so its modules are imported late.
"""

import argparse
import json
import logging
import sys
import threading
from pathlib import Path
from typing import Any

from trytond import config

DATABASE = "erp"


def open_database(folder: Path) -> Any:
    config.set("database", "uri", "sqlite://")
    config.set("database", "path", str(folder.resolve()))
    from trytond.pool import Pool

    Pool.start()
    pool = Pool(DATABASE)
    pool.init()
    return pool


def create_key(folder: Path) -> None:
    pool = open_database(folder)
    from trytond.transaction import Transaction

    with Transaction().start(DATABASE, 0):
        (admin,) = pool.get("res.user").search([("login", "=", "admin")])
        applications = pool.get("res.user.application")
        (application,) = applications.create([{"user": admin.id, "application": "rest"}])
        applications.write([application], {"state": "validated"})
        (folder / "token").write_text(application.key)


def serve(folder: Path) -> None:
    logging.basicConfig(filename=folder / "server.log", level=logging.INFO)
    open_database(folder)
    from trytond.wsgi import app
    from werkzeug.serving import make_server

    # This is the server that `trytond` runs, which has no way to report a port that the system chose.
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/{DATABASE}/rest"
    print(json.dumps({"url": url, "token": (folder / "token").read_text()}), flush=True)
    sys.stdin.buffer.read()


if __name__ == "__main__":
    actions = {"create-key": create_key, "serve": serve}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    actions[arguments.action](arguments.folder)
