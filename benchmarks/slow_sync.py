"""`slow_sync.py MILLISECONDS ARGUMENTS...` is `tasuki ARGUMENTS...` with that much added to every sync."""

import sys
import time

from tasuki_cli.main import main
from tasuki_controller.rocks import RocksDisk

if __name__ == "__main__":
    delay, sync = float(sys.argv.pop(1)) / 1000, RocksDisk.sync

    def slow_sync(disk: RocksDisk) -> None:
        time.sleep(delay)
        sync(disk)

    RocksDisk.sync = slow_sync
    main()
