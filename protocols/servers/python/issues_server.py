"""An issue tracker on FastMCP and SQLite. PLANT_BUG may be `lost_update` or `off_by_one`."""

import asyncio
import os
import sqlite3

from mcp.server.fastmcp import FastMCP
from pydantic import BaseModel

BUG = os.environ.get("PLANT_BUG")
server = FastMCP("issues", log_level="WARNING")
database = sqlite3.connect(os.environ["DATABASE"], isolation_level=None)
database.execute("PRAGMA synchronous = OFF")
database.execute("CREATE TABLE issues (id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT, status TEXT, votes INTEGER)")


class Issue(BaseModel):
    id: int
    title: str
    status: str
    votes: int


class Page(BaseModel):
    issues: list[Issue]
    next: int | None


def select(condition: str, *values: int) -> list[Issue]:
    rows = database.execute(f"SELECT id, title, status, votes FROM issues WHERE {condition}", values)
    return [Issue(id=id, title=title, status=status, votes=votes) for id, title, status, votes in rows]


def find(id: int) -> Issue:
    found = select("id = ?", id)
    if not found:
        raise ValueError(f"there is no issue {id}")
    return found[0]


@server.tool()
def get_issue(id: int) -> Issue:
    """Reads one issue."""
    return find(id)


@server.tool()
def create_issue(title: str) -> Issue:
    """Opens an issue."""
    created = database.execute("INSERT INTO issues (title, status, votes) VALUES (?, 'open', 0)", [title])
    return find(created.lastrowid or 0)


@server.tool()
def set_status(id: int, status: str) -> Issue:
    """Changes the status of an issue."""
    database.execute("UPDATE issues SET status = ? WHERE id = ?", [status, id])
    return find(id)


@server.tool()
async def vote(id: int) -> Issue:
    """Adds one vote to an issue."""
    if BUG == "lost_update":
        votes = find(id).votes
        await asyncio.sleep(0.05)
        database.execute("UPDATE issues SET votes = ? WHERE id = ?", [votes + 1, id])
    else:
        database.execute("UPDATE issues SET votes = votes + 1 WHERE id = ?", [id])
    return find(id)


@server.tool()
def delete_issue(id: int) -> Issue:
    """Deletes an issue, and returns it as it was."""
    issue = find(id)
    database.execute("DELETE FROM issues WHERE id = ?", [id])
    return issue


@server.tool()
def list_issues(after: int = 0, limit: int = 3) -> Page:
    """Lists issues by id. `next` is the `after` of the following page."""
    issues = select("id > ? ORDER BY id LIMIT ?", after, limit + 1)
    if len(issues) <= limit:
        return Page(issues=issues, next=None)
    return Page(issues=issues[:limit], next=issues[limit if BUG == "off_by_one" else limit - 1].id)


server.run()
