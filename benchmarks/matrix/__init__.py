"""Times each feature through each interface, on varied inputs. Run `python -m matrix --help`."""
