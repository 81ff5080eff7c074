from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from mullover.core.cost import Cost

SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 600)
LEFT = 499  # nginx's status for a client that went away


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("mullover_requests", "Chat requests, by HTTP status", ["status"], registry=registry)
        self.in_hand = Gauge("mullover_requests_in_hand", "Requests being answered", registry=registry)
        self._seconds = Histogram("mullover_reply_seconds", "Time to a reply", buckets=SECONDS, registry=registry)
        self._tokens = Counter("mullover_tokens", "Tokens spent on replies", ["kind"], registry=registry)
        self._generations = Counter("mullover_generations", "Generations spent on replies", registry=registry)
        self._flops = Counter("mullover_flops", "FLOPs spent on replies", registry=registry)

    def spent(self, cost: Cost) -> None:
        self._seconds.observe(cost.seconds)
        self._tokens.labels("read").inc(cost.proposer_tokens - cost.generated_tokens)
        self._tokens.labels("generated").inc(cost.generated_tokens)
        self._tokens.labels("verifier").inc(cost.verifier_tokens)
        self._generations.inc(cost.generations)
        self._flops.inc(cost.flops or 0)
