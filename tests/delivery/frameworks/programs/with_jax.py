"""One of two JAX processes. Only JAX knows which: no variable in the environment tells."""

import sys

import jax

from headrace._sampling import peers

from delivery.frameworks.jobs import EPOCHS
from delivery.frameworks.programs import parts

address, rank = sys.argv[1], int(sys.argv[2])
loaders = {output: parts.make_loader(output, shuffle=True) for output in ("jax", "numpy")}
# Nothing is exchanged, and JAX's gloo would listen on the host's own address.
jax.config.update("jax_cpu_collectives_implementation", None)
jax.distributed.initialize(
    address,
    num_processes=2,
    process_id=rank,
    coordinator_bind_address=address,
    cluster_detection_method="deactivate",  # detection may ask a cloud's metadata server
)
report = {
    output: [parts.valid_indices(batch) for _ in range(EPOCHS) for batch in loader]
    for output, loader in loaders.items()
}
if rank == 0:
    peers.PATIENCE_SECONDS = 0.2
    report["alone"] = parts.refusal(list, loaders["jax"])
parts.write_report(rank, report)
jax.distributed.shutdown()
