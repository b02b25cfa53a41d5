"""A FastMCP server that has three bugs if PLANT_BUGS is true."""

import os
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal

from mcp.server.fastmcp import FastMCP
from pydantic import BaseModel

HAS_BUGS = os.environ.get("PLANT_BUGS") == "true"
server = FastMCP("ledger", log_level="WARNING")


class Invoice(BaseModel):
    number: str
    amount: int
    currency: str


@server.tool()
def invoices() -> list[Invoice]:
    """Lists the forty open invoices."""
    rows = [Invoice(number=f"{n:05}", amount=n * 25, currency="EUR") for n in range(1, 41)]
    if HAS_BUGS:
        rows[26].currency = "USD"
    return rows


@server.tool()
def to_cents(amount: float) -> float:
    """Rounds to two decimals, a half upwards."""
    if HAS_BUGS:
        return round(amount, 2)
    return float(Decimal(str(amount)).quantize(Decimal("0.01"), ROUND_HALF_UP))


@server.tool()
def due_date(issued: date, days: int) -> str:
    """The date that lies some days after another."""
    return (issued + timedelta(days=days - 1 if HAS_BUGS else days)).isoformat()


server.run()
