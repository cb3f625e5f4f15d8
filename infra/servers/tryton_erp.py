"""Serves the Tryton database `erp.sqlite` in a folder, or gives it a key for the REST API.

Tryton reads its configuration while it is imported, so its modules are imported late.
"""

import argparse
import json
import logging
import sys
import threading
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from trytond import config

DATABASE = "erp"
SAMPLE_PRODUCTS = 120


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


def add_samples(pool: Any) -> None:
    from trytond.transaction import Transaction

    with Transaction().start(DATABASE, 0) as transaction:
        if not pool.get("company.company").search([]):
            with transaction.set_context(company=create_company(pool).id):
                create_products(pool, transaction.connection.cursor())


def create_company(pool: Any) -> Any:
    """Prices belong to a company."""
    (currency,) = pool.get("currency.currency").create([{"name": "Euro", "code": "EUR", "symbol": "€"}])
    (party,) = pool.get("party.party").create([{"name": "Sample Company", "code": "COMPANY"}])
    (company,) = pool.get("company.company").create([{"party": party.id, "currency": currency.id}])
    users = pool.get("res.user")
    users.write(users.search([("login", "=", "admin")]), {"companies": [("add", [company.id])], "company": company.id})
    return company


def create_products(pool: Any, cursor: Any) -> None:
    """Product N costs N.10, and was made N hours into 2024 so that it is no recent change."""
    templates = pool.get("product.template")
    (unit,) = pool.get("product.uom").search([("symbol", "=", "u")])
    products = templates.create(
        [
            {"code": f"T-{n:03}", "name": f"Product {n}", "list_price": Decimal(f"{n}.10"), "default_uom": unit.id}
            for n in range(1, SAMPLE_PRODUCTS + 1)
        ]
    )
    table = templates.__table__()
    for hours, product in enumerate(products, start=1):
        stamps = [datetime(2024, 1, 1) + timedelta(hours=hours), None]
        cursor.execute(*table.update([table.create_date, table.write_date], stamps, where=table.id == product.id))


def serve(folder: Path) -> None:
    logging.basicConfig(filename=folder / "server.log", level=logging.INFO)
    add_samples(open_database(folder))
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
