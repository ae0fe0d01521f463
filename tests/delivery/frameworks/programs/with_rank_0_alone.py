"""Loops that rank 0 runs with and without the other rank, under torchrun."""

import time

import torch.distributed as dist

import headrace as hr
from headrace._sampling import peers

from delivery.frameworks.programs import parts

dist.init_process_group("gloo")
rank, report = dist.get_rank(), {}


def source(length):
    return [{"image": b""}] * length


def loop(samples, **options):
    return parts.refusal(list, hr.Loader(samples, batch_size=2, **options))


def look(samples):
    next(iter(hr.Loader(samples, batch_size=2)))


def alone(samples, **options):
    """The other rank waits at a barrier, so rank 0 need not be patient."""
    dist.barrier()
    peers.PATIENCE_SECONDS = 0.3
    result = loop(samples, **options) if rank == 0 else None
    peers.PATIENCE_SECONDS = 120
    dist.barrier()
    return result


report["alone"] = alone(source(10))
report["together after that"] = loop(source(10))
report["alone after that"] = alone(source(10))
report["whole"] = alone(source(11), shard=(0, 1))
report["given"] = alone(source(11), shard=(0, 2))
report["split stream"] = alone(hr.Stream(lambda: source(6), sharded=False))
report["own stream"] = alone(hr.Stream(lambda: source(6), sharded=True))

look(source(12))
report["alone after a look by all"] = alone(source(12))

if rank == 0:
    look(source(13))
report["together after a look by one"] = loop(source(13))

time.sleep(rank)
report["late"] = loop(source(14))

if rank == 1:
    loop(source(15)), loop(source(15)), look(source(16))
dist.barrier()
if rank == 0:
    report["early"] = loop(source(15)) or loop(source(15)) or loop(source(16))

for name, options in {"seeds": {"shuffle": True}, "seeds of no shuffle": {}}.items():
    if rank == 1:
        loop(source(17), seed=1, **options)
    report[name] = alone(source(17), seed=0, **options)

# The other rank is first, so that it has begun rank 0's epoch too.
for length, looker, mended in [(18, 0, False), (19, 1, False), (20, 0, True)]:
    loader = hr.Loader(source(length), batch_size=2, shuffle=True)
    if rank == looker:
        next(iter(loader))
    if mended:
        loader.set_epoch(0)
    if rank == 1:
        list(loader), list(loader)
    dist.barrier()
    if rank == 0:
        report[f"look by {looker}" + ", mended" * mended] = parts.refusal(list, loader)

parts.write_report(rank, report)
dist.barrier()
dist.destroy_process_group()
