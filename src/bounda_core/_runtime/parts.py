"""The parts of one app, for those that need more than its environment."""

from bounda_core._runtime.commands.deciding import Commands
from bounda_core._runtime.commands.states import States
from bounda_core._runtime.commands.timers import Timers
from bounda_core._runtime.dispatch.deaths import Deaths
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.failure_log import FailureLog


class Runtime:
    __slots__ = ("commands", "deaths", "environment", "failure_log", "states", "timers")

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.states = States(environment)
        self.commands = Commands(environment, self.states)
        self.timers = Timers(environment, self.commands)
        self.failure_log = FailureLog(environment)
        # What is kept in memory dies with the process.
        self.deaths = None if environment.storage.keeps_objects else Deaths(environment.storage)
