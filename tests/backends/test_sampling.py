from random import Random

import pytest
import torch
from scipy.stats import chisquare

from mullover import InputError
from mullover.backends.embedded.sampling import Sampling, draw

DRAWS = 40_000


def counts(logits, sampling):
    random = Random(0)
    tokens = draw(logits[None].clone(), sampling, [0] * DRAWS, [random.random() for _ in range(DRAWS)])
    return torch.bincount(torch.tensor(tokens), minlength=len(logits)).double()


@pytest.mark.parametrize("vocabulary", [7, 512, 700])
@pytest.mark.parametrize("temperature", [0.7, 1.5])
def test_samples_follow_the_distribution(device, vocabulary, temperature):
    logits = torch.rand(vocabulary, generator=torch.Generator().manual_seed(1)) * 2
    found = counts(logits.to(device), Sampling(temperature))
    assert chisquare(found, (logits.double() / temperature).softmax(0) * DRAWS).pvalue > 0.001
    assert chisquare(found, (logits.double() / (1.2 * temperature)).softmax(0) * DRAWS).pvalue < 0.05


def test_top_p_keeps_the_smallest_set_that_reaches_it(device):
    found = counts(torch.tensor([0.1, 0.5, 0.15, 0.25], device=device).log(), Sampling(1.0, top_p=0.7))
    assert found[0] == found[2] == 0
    assert chisquare(found[[1, 3]], [DRAWS * 2 / 3, DRAWS / 3]).pvalue > 0.001


@pytest.mark.parametrize("uniform", [0.0, 0.5, 1 - 2**-53])
def test_an_impossible_token_is_never_drawn(device, uniform):
    logits = torch.full((1, 600), -torch.inf, device=device)
    logits[0, [5, 300]] = 0
    assert draw(logits, Sampling(1.0), [0], [uniform])[0] in (5, 300)


@pytest.mark.parametrize("sampling", [Sampling(0), Sampling(1.0), Sampling(1.0, top_p=0.5)])
@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_logits_that_are_not_numbers_are_refused_and_the_device_lives_on(device, sampling, fault):
    logits = torch.zeros(2, 600, device=device)
    logits[1, 7] = fault
    with pytest.raises(InputError, match="not numbers"):
        draw(logits, sampling, [0, 1], [0.3, 0.6])
    assert draw(torch.zeros(1, 600, device=device), Sampling(1.0), [0], [0.5]) == [300]
