"""The simulated circuits against ngspice, equipartition and a halved step.

Run with `python -m benchmarks.accuracy.circuits`.
"""

from tests.sim.test_accuracy import against_ngspice, equipartition, halved_step


def main() -> None:
    print("| Circuit | Reference, rms error | Readout, rms error | Largest gap in a capacity |")
    print("|---|---|---|---|")
    cases = [("rlc", "RLC", 2000, {})] + [
        ("duffing", f"Duffing, beta = {beta}", 400, {"circuit.beta": beta})
        for beta in (0.5, 1.9, -0.1)
    ]
    for circuit, label, symbols, settings in cases:
        settings |= {"generator.rate": 600e3}
        reference, readout, gap = against_ngspice(circuit, symbols, settings)
        print(f"| {label} | {100 * reference:.3f} % | {100 * readout:.2f} % | {gap:.4f} |")
    print("\n| Check | Result |\n|---|---|")
    for name in ("sim-rlc-direct", "sim-duffing-direct"):
        print(f"| Equipartition on `{name}`, over 200 s | {equipartition(name, 200):.4f} |")
    for beta in (0.5, 2, 10):
        rates = [{"circuit.beta": beta, "generator.rate": rate} for rate in (8e4, 5e5, 2e6)]
        move = max(halved_step(4000, settings) for settings in rates)
        print(f"| Halving the step at beta = {beta}: largest move of a capacity | {move:.5f} |")


if __name__ == "__main__":
    main()
