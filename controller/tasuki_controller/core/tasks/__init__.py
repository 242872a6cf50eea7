"""Durable tasks.

A task is one small record, with its large values and its lists as parts beside it. It is in memory only while it runs
or is cached. What spreads through a tree of tasks, a mark going down or an end going up, is done by `lifecycle.advance`
a page at a time. That works from the stored records alone, so a crash between pages loses nothing.
"""
