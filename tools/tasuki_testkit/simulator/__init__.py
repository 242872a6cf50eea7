"""Runs the real controller core, host and client logic over a fake clock, network and disk, from one seed."""
