# mypy: ignore-errors
"""One nonlinear node, of the Mackey-Glass kind, fed back on itself through a delay line."""

STATES = {"x": 0.0}
PARAMETERS = {"time_constant": 20e-6, "delay": 240e-6, "feedback": 0.9, "bias": 0.3, "hiss": 1e-6}
NOISES = 1


def derivative(x, s, past, noise, p):
    total = past[0] + s[0] + p.bias
    return ((p.feedback * total / (1 + total**2) - x[0] + p.hiss * noise[0]) / p.time_constant,)


def readout(x):
    return (x[0],)
