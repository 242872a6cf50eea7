"""Turns a user's file into relay inputs. A value is read as it was meant, passed on untouched, or refused."""

from tasuki_cli.files.options import ReadOptions
from tasuki_cli.files.records import read_records

__all__ = ["ReadOptions", "read_records"]
