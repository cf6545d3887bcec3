"""Writes engine/internal/archive/testdata/version1.json.gz: what the functions in version1.reprise must compute.

They are defined in engine/internal/archive/version1_test.go.
"""

import torch
import torch.nn.functional as F

import fixtures

SEED = 7
WORD = 0xFFFFFFFF


def philox(key: int, stream: int, index: int) -> int:
    """Returns a word of Philox4x32-10, by Salmon and others."""
    counter = [index // 4, 0, stream & WORD, stream >> 32]
    low, high = key & WORD, key >> 32
    for _ in range(10):
        a, b = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [(b >> 32) ^ counter[1] ^ low, b & WORD, (a >> 32) ^ counter[3] ^ high, a & WORD]
        low, high = (low + 0x9E3779B9) & WORD, (high + 0xBB67AE85) & WORD
    return counter[index % 4]


def uniform(call: int, *shape: int) -> torch.Tensor:
    """Returns the first draw of an engine's call."""
    count = torch.Size(shape).numel()
    return torch.tensor([philox(SEED, call << 24, i) % 2**24 / 2**24 for i in range(count)]).reshape(shape)


def wave(*shape: int) -> torch.Tensor:
    count = torch.Size(shape).numel()
    return (torch.arange(count, dtype=torch.float64).square() * 0.37 + count).sin().float().reshape(shape) / 2


def train() -> dict[str, torch.Tensor]:
    shapes = {
        "Embed.Weight": (6, 8),
        "Conv.Weight": (8, 8, 3),
        "Norm.Weight": (8,),
        "Out.Weight": (6, 8),
        "Out.Bias": (6,),
    }
    w = {name: wave(*shape).double().requires_grad_() for name, shape in shapes.items()}
    optimizer = torch.optim.AdamW(w.values(), lr=0.05, eps=1e-3)
    tokens = torch.tensor([[0, 3, 5, 3], [2, 2, 1, 4]])
    losses = []
    for call in range(3):
        x = F.conv1d(w["Embed.Weight"][tokens].transpose(1, 2), w["Conv.Weight"], padding=1).transpose(1, 2)
        heads = F.layer_norm(x, (8,), w["Norm.Weight"]).reshape(2, 4, 2, 4).transpose(1, 2)
        seen = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True).transpose(1, 2).reshape(2, 4, 8)
        x = x + F.gelu(seen) * uniform(call, 2, 4, 8)
        loss = F.cross_entropy(F.linear(x, w["Out.Weight"], w["Out.Bias"]).flatten(0, 1), tokens.flip(1).flatten())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss)
    return {"losses": torch.stack(losses)} | {"Model." + name: t for name, t in w.items()}


def ops() -> dict[str, torch.Tensor]:
    x, n = wave(2, 4), torch.tensor([7, -3, 0, 12], dtype=torch.int32)
    y, m, q = x.flip(1), n.flip(0), x.reshape(1, 1, 4, 2)
    words = [0x76543210, 0xFEDCBA98, 0x0F1E2D3C, 0x4B5A6978]
    fields = [((word >> shift & 15) ^ 8) - 8 for word in words for shift in range(0, 32, 4)]
    cache = torch.zeros(4, 4)
    cache[1:3] = x
    return {
        "unary": torch.stack([x.abs().log1p(), x.expm1(), x.sin(), x.cos(), x.tanh(), x.sigmoid(), -x]),
        "rounded": torch.cat([(x * 9).floor(), (x * 9).round()]),
        "binary": torch.stack([x.abs().pow(y), x.atan2(y), x.maximum(y), x.minimum(y)]),
        "integers": torch.stack([n.fmod(5), n.div(2, rounding_mode="trunc"), n ^ m, n | m]).long(),
        "bools": ~(x <= y),
        "reduced": torch.stack([x.prod(1), x.amin(1), x.cumsum(1).amax(1)]),
        "order": x.argsort(dim=1, descending=True).to(torch.uint8),
        "half": x.half().float() @ y.half().float().T,
        "narrow": x.half().bfloat16(),
        "weights": torch.tensor(fields) * 0.5,
        "masked": F.scaled_dot_product_attention(q, q, q, attn_mask=(n < m).expand(4, 4)),
        "cached": cache[1:4],
        "cache": cache,
    }


if __name__ == "__main__":
    fixtures.write("engine/internal/archive/testdata/version1.json.gz", train() | ops())
