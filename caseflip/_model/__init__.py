"""Cases, results and runs. Only this package knows how a run is stored."""
