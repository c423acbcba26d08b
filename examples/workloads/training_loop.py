"""A training job that never ends."""

import torch

model = torch.nn.Sequential(
    torch.nn.Linear(2048, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 2048)
).to("cuda")
optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)
batch = torch.randn(1024, 2048, device="cuda")

while True:
    optimiser.zero_grad()
    loss = torch.nn.functional.mse_loss(model(batch), batch)
    loss.backward()
    optimiser.step()
    loss.item()
