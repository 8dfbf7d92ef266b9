"""One rank sends f16 and the other receives into a buffer of the default f32. The bytes are read as
they come, so the values are garbage, or the job hangs."""

import torch
import torch.distributed as dist


def case(fixed):
    def relay(x):
        if dist.get_rank() == 0:
            dist.send(x, 1)
            return x
        dtype = x.dtype if fixed else None
        received = torch.zeros(4, 16, dtype=dtype, device=x.device)  # cause
        dist.recv(received, 0)  # error
        return received

    return relay, (torch.full((4, 16), 1.5, dtype=torch.float16),), {"world_size": 2}
