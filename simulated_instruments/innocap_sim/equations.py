"""The user's own equations, in a Python file, as a circuit. Only simulating runs that file."""

import ast
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from innocap.bench.circuit import Motion, Stretch
from innocap.config import Section
from innocap.config.units import Count, Number
from innocap.errors import InputError
from innocap_sim.user_file import FromFile, read_text

Names = Annotated[tuple[str, ...], Field(min_length=1)]
Key = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]


class Declarations(Section):
    """The constants in capitals at the top of the file, which are read without running it."""

    states: Annotated[dict[str, Number], Field(min_length=1)]
    """Each state's name and its value at the start."""
    inputs: Names = ("in",)
    outputs: Names = ("out",)
    parameters: dict[Key, Number] = Field(default_factory=dict)
    noises: Count = 0


class Equations(FromFile):
    """The circuit that a file's `derivative` and `readout` functions describe."""

    @classmethod
    def read(cls, path: Path) -> str:
        return read_text(path)

    @property
    def declared(self) -> Declarations:
        return _declarations(self.text, self.file)

    @property
    def input_nodes(self) -> tuple[str, ...]:
        return self.declared.inputs

    @property
    def output_nodes(self) -> tuple[str, ...]:
        return self.declared.outputs

    def parameter_names(self) -> list[str]:
        return list(self.declared.parameters)

    def simulate(self, stretch: Stretch, state: Any) -> Motion:
        from innocap_sim.stepper import solve

        if stretch.tuning != (1.0, 1.0):
            raise InputError("equations have no one resonance; remove simulation.resonance_drift")
        return solve(self, stretch, state)


@lru_cache(maxsize=32)
def _declarations(text: str, file: str) -> Declarations:
    try:
        statements = ast.parse(text).body
    except SyntaxError as error:
        raise ValueError(f"{file}, line {error.lineno}: {error.msg}") from None
    found = {}
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if name.isupper() and name.lower() in Declarations.model_fields:
                    try:
                        found[name.lower()] = ast.literal_eval(value)
                    except ValueError:
                        message = f"{name} in {file} must be written out, with no arithmetic"
                        raise ValueError(message) from None
    try:
        return Declarations(**found)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(
            f"{str(problem['loc'][0]).upper()} in {file}: {problem['msg'].lower()}; write as in "
            'STATES = {"x": 0.0}, OUTPUTS = ["out"] and PARAMETERS = {"gain": 2.0}'
        ) from None
