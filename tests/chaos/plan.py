"""Which faults strike what, and when. It follows from the seed alone."""

import random
from dataclasses import dataclass

LEASE_SECONDS = 2
VICTIMS = {"controller": ["controller"], "host": ["host1", "host2", "host3"], "client": ["client1", "client2"]}
# It gives up on requests quickly, and is the only client to be ended. The other shows if an answer never comes.
HASTY_CLIENT = "client1"
# The least and the most seconds that each lasts. A killed process is down for that long.
PROCESS_FAULTS = {
    "kill": (0, 0.8),
    "terminate": (0, 0.4),
    "short pause": (0.1, LEASE_SECONDS / 2),
    "long pause": (1.25 * LEASE_SECONDS, 4 * LEASE_SECONDS),
}
NETWORK_FAULTS = {
    "reset": (0, 0),
    "swallow": (0, 0),
    "lose requests": (0, 0),
    "lose replies": (0, 0),
    "delay": (1, 4),
    "partition": (1, 4),
}
KINDS = PROCESS_FAULTS | NETWORK_FAULTS
# Each round has all of these. A fault in the controller's network strikes every connection.
DECK = [(kind, role) for kind in PROCESS_FAULTS for role in VICTIMS] + [(kind, None) for kind in NETWORK_FAULTS]
# A longer round has one of these as well for each second that it has to spare.
EXTRAS = [("kill", "controller"), ("kill", "host"), ("reset", None)] * 2 + DECK[-len(NETWORK_FAULTS) :]
ROUND_SECONDS = 30
# A cluster has these as well. A wipe is a kill that also deletes the disk.
CLUSTER_VICTIMS = VICTIMS | {"controller": ["controller1", "controller2", "controller3"], "database": ["database"]}
CLUSTER_KINDS = KINDS | {"wipe": PROCESS_FAULTS["kill"]}
CLUSTER_DECK = [*DECK, ("wipe", "controller"), ("kill", "database"), ("terminate", "database")]


@dataclass(frozen=True)
class Fault:
    at: float
    kind: str
    victim: str
    seconds: float

    @property
    def role(self):
        return self.victim.rstrip("0123456789")


def faults_of(seed, round, seconds, clustered=False):
    chance, faults = random.Random(f"{seed} {round}"), []
    deck, victims = (CLUSTER_DECK, CLUSTER_VICTIMS) if clustered else (DECK, VICTIMS)
    # Hosts and clients reach a cluster at its advertised addresses, so they have no proxies of their own.
    networks = (["controller", "database"], [4, 1]) if clustered else (list(VICTIMS), [1, 3, 2])
    for kind, role in deck + chance.choices(EXTRAS, k=max(0, int(seconds) - len(deck))):
        # Some come just after another, to meet its recovery.
        follows = faults and chance.random() < 0.25
        at = chance.choice(faults).at + chance.uniform(0, 1) if follows else chance.uniform(0, seconds)
        victim = chance.choice(victims[role or chance.choices(*networks)[0]])
        if role == "client" and kind in ("kill", "terminate"):
            victim = HASTY_CLIENT
        least, most = CLUSTER_KINDS[kind]
        faults.append(Fault(at, kind, victim, chance.uniform(least, max(least, min(most, seconds / 4)))))
    return sorted(faults, key=lambda fault: fault.at)
