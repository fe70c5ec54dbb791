"""`innocap tune` against the true values of simulated circuits that it knows nothing about."""

from tests.acquisition.test_tune import NOISE_GAIN, compare, duffing

EIGHT_BITS = {"simulation.digitiser": "DS1054Z"}
CASES = [
    ("sim-rlc", {}),
    ("sim-rlc", EIGHT_BITS | {"simulation.hum": 0.01}),
    ("sim-rlc-ni", {}),
    ("sim-rlc-ni", {"circuit.resistance": 350}),
    ("sim-rlc-ni", {"circuit.capacitance": 1e-9}),
    ("sim-duffing", {}),
    ("sim-duffing", EIGHT_BITS),
    ("sim-duffing", duffing(120e3, 30, 0.05)),
    ("sim-duffing-parts", {}),
    ("sim-duffing-ni", duffing(12, 8, 2)),
    ("sim-duffing-ni", duffing(730, 300, 0.05)),
    ("sim-duffing-ni", duffing(33e3, 1000, 0.001)),
    ("sim-duffing-ni", duffing(2200, 4, -3)),
    ("sim-duffing-ni", duffing(2200, 50, 0)),
    ("sim-duffing-ni", duffing(10e3, 10, 200)),
]


def main():
    print("| Bench | Resonance, Hz | Q | beta, 1/V^2 | Noise gain |\n|---|---|---|---|---|")
    for name, changes in CASES:
        found, (resonance, quality, beta) = compare(name, changes)
        flaws = ", 8-bit scope" * ("simulation.digitiser" in changes)
        flaws += ", hum" * ("simulation.hum" in changes)
        print(
            f"| {name}{flaws} | {found.resonance:.6g} ({resonance:.6g}) "
            f"| {found.quality:.4g} ({quality:.4g}) | {found.beta:.3g} ({beta:.3g}) "
            f"| {found.noise_gain:.4f} ({NOISE_GAIN}) |",
            flush=True,
        )


if __name__ == "__main__":
    main()
