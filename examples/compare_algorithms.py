"""The paper's USFA, a subclass of it, and Envelope from morl-baselines (pip install morl-baselines), side by side."""

from morl_baselines.multi_policy.envelope.envelope import Envelope

from cgpi_ray import USFA, External, Sweep


class AbsoluteError(USFA):
    def loss(self, psi, target):
        return (psi - target).abs().mean()


def envelope(env, seed, steps):
    agent = Envelope(env, gamma=0.9, net_arch=[128, 256], batch_size=32, seed=seed, log=False, device="cpu")
    agent.train(total_timesteps=steps)
    return agent.eval


Sweep(name="ideas", env="fruit-tree-v0", algorithms=["usfa", AbsoluteError, External(envelope)], steps=10_000).main()
