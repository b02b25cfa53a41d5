"""A notebook on the Python SDK. Its arguments name the bugs to switch on, or `all`, for `campaign probe` to find."""

import os
import re
import sys
import time
import traceback
from pathlib import Path
from typing import Annotated, Literal

from mcp.server.fastmcp import FastMCP
from mcp.server.fastmcp.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

READ_ONLY = ToolAnnotations(readOnlyHint=True)
server = FastMCP("notes", log_level="ERROR")


def bug(name: str) -> bool:
    return name in sys.argv or "all" in sys.argv


class Note(BaseModel):
    id: str
    title: str
    tags: list[str]
    priority: Literal["low", "normal", "urgent"]


class Page(BaseModel):
    notes: list[Note]
    pages: int


notes: dict[str, Note] = {}


def find(note_id: str) -> Note:
    if note_id not in notes:
        raise ToolError(f"there is no note {note_id!r}")
    return notes[note_id]


@server.tool(annotations=ToolAnnotations(destructiveHint=False))
def create_note(
    title: str, tags: list[str] | None = None, priority: Literal["low", "normal", "urgent"] = "normal"
) -> Note:
    """Adds a note."""
    if not title and not bug("empty_title"):
        raise ToolError("the title is empty")
    title = title[0].upper() + title[1:]
    if bug("print"):
        print("creating", title[:20])
    note = Note(id=f"n{os.urandom(4).hex()}", title=title, tags=tags or [], priority=priority)
    notes[note.id] = note
    return note


@server.tool(annotations=READ_ONLY)
def get_note(note_id: str, workspace_path: str | None = None) -> Note:
    """Gives one note."""
    note = find(note_id)
    if bug("read_only_writes") and workspace_path and Path(workspace_path).is_dir():
        (Path(workspace_path) / "last_read").write_text(note_id)
    return note


@server.tool(annotations=ToolAnnotations(destructiveHint=False))
def tag_note(note_id: str, tags: list[str], keep: int | None = None) -> Note:
    """Replaces the tags of a note, keeping at most so many."""
    note = find(note_id)
    if bug("empty_list"):
        tags = [max(tags, key=len), *tags]
    note.tags = tags[:keep]
    return note


@server.tool(annotations=READ_ONLY)
def list_notes(per_page: Annotated[int, Field(ge=0, le=100)] = 10) -> Page:
    """Gives the first page of notes."""
    if per_page == 0 and not bug("zero"):
        raise ToolError("a page holds at least one note")
    return Page(notes=list(notes.values())[:per_page], pages=-(-len(notes) // per_page))


@server.tool(annotations=READ_ONLY)
def search(query: str, tag: str | None = None) -> list[str]:
    """Gives the ids of the notes with this in their title."""
    wanted = tag.lower() if bug("missing_optional") or tag else ""  # type: ignore[union-attr]
    return [note.id for note in notes.values() if query in note.title and (not wanted or wanted in note.tags)][:20]


@server.tool(annotations=READ_ONLY)
def statistics() -> dict[str, float]:
    """Counts the notes."""
    lengths = [len(note.title) for note in notes.values()]
    return {"count": len(lengths), "mean_title": sum(lengths) / (len(lengths) or int(not bug("empty_store")))}


@server.tool(annotations=READ_ONLY)
def export_note(note_id: str, format: Literal["text", "markdown", "html"]) -> str:
    """Writes a note in another format."""
    templates = {"text": "{}", "markdown": "# {}"} | ({} if bug("enum_value") else {"html": "<h1>{}</h1>"})
    title = find(note_id).title
    return templates[format].format(title)


@server.tool(annotations=READ_ONLY)
def slug(text: str, width: int = 20) -> str:
    """Makes a text fit for a URL."""
    if width < 1:
        while bug("endless_loop") and width < -1000:
            time.sleep(1)
        raise ToolError("the width must be positive")
    if len(text) > 5000 and bug("exit"):
        os._exit(70)
    plain = text.encode("ascii", "strict" if bug("non_ascii") else "ignore").decode()
    return re.sub(r"\W+", "-", plain.lower())[:width]


@server.tool(annotations=READ_ONLY)
def days_until(day: Annotated[str, Field(examples=["3-14"])]) -> int:
    """Counts the days from the start of the year to a day."""
    try:
        month, day_of_month = map(int, day.split("-"))
        return 30 * (month - 1) + day_of_month
    except ValueError:
        raise ToolError(traceback.format_exc() if bug("traceback") else "write the day as MONTH-DAY") from None


deleted: set[str] = set()


@server.tool(annotations=ToolAnnotations(destructiveHint=True))
def delete_note(note_id: str) -> str:
    """Deletes a note."""
    if not (bug("delete_twice") and note_id in deleted):
        find(note_id)
    deleted.add(note_id)
    del notes[note_id]
    return "deleted"


server.run()
