"""The running mean delay of each airport: tasuki run examples/flights.py --input examples/flights.csv"""

from dataclasses import dataclass

from tasuki import App, Ctx, Relay, State, Tasklet, change


@dataclass
class Flight:
    origin: str
    delay: int


class Totals(State):
    flights: int = 0
    minutes: int = 0

    @change
    def flown(self, delay: int) -> None:
        self.flights += 1
        self.minutes += delay


class Delays(Tasklet, name="delays", key_by="origin"):
    def run(self, input: Flight, state: Totals, ctx: Ctx) -> None:
        state.flown(input.delay)
        mean = round(state.minutes / state.flights, 2)
        ctx.emit({"origin": ctx.key, "flights": state.flights, "minutes": state.minutes, "mean": mean})


app = App(Relay.flow("flights", Delays()))
