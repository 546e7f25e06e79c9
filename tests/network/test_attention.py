"""Each attention mechanism against its formula, written out in NumPy."""

import numpy as np
import pytest
import torch

from attncast.config.settings import NetworkSettings
from attncast.network import Network, NetworkInput, Shape
from attncast.network.attention import BIAS_GAIN, build_attention

SIZE, SEGMENT_COUNT, QUERY_COUNT = 8, 5, 3
SHAPE = Shape(window=SEGMENT_COUNT * 2, horizon=QUERY_COUNT * 2, segment=2)
RANDOM = np.random.default_rng(0)
STATES, QUERIES = RANDOM.normal(size=(SEGMENT_COUNT, SIZE)), RANDOM.normal(size=(QUERY_COUNT, SIZE))


def compute_softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)


def get_parameters(module):
    return {name: parameter.detach().double().numpy() for name, parameter in module.named_parameters()}


def to_batch(array):
    return torch.tensor(array, dtype=torch.float32)[None]


def run_attention(padding=0, **settings):
    torch.manual_seed(0)
    attention = build_attention(NetworkSettings(hidden=SIZE, **settings), SIZE, SHAPE)
    context, weights = attention(to_batch(QUERIES), to_batch(STATES), torch.arange(SEGMENT_COUNT)[None] < padding)
    return get_parameters(attention), context[0].detach().numpy(), weights[0].detach().numpy()


def compute_additive_scores(w, query):
    inner = STATES @ w["key.weight"].T + w["key.bias"] + (w["query.weight"] @ query if "query.weight" in w else 0)
    return np.tanh(inner) @ w["vector.weight"][0]


@pytest.mark.parametrize(
    ("settings", "score"),
    [
        ({"attention": "additive"}, lambda w, n: compute_additive_scores(w, None)),
        ({"attention": "additive", "scaled": True}, lambda w, n: compute_additive_scores(w, None) / SIZE**0.5),
        ({"attention": "additive-query"}, lambda w, n: compute_additive_scores(w, QUERIES[n])),
        ({"attention": "dot"}, lambda w, n: STATES @ QUERIES[n] / SIZE**0.5),
        ({"attention": "bilinear"}, lambda w, n: STATES @ w["query.weight"] @ QUERIES[n]),
        (
            {"attention": "copy"},
            lambda w, n: STATES @ w["query.weight"] @ QUERIES[n] / SIZE**0.5 + BIAS_GAIN * w["bias"][n],
        ),
    ],
)
def test_scores_match_formula(settings, score):
    parameters, context, weights = run_attention(**settings)
    expected = compute_softmax(np.array([score(parameters, index) for index in range(len(weights))]))
    np.testing.assert_allclose(weights, expected, atol=1e-5)
    np.testing.assert_allclose(context, expected @ STATES, atol=1e-5)


def test_multihead_attends_per_subspace():
    w, context, weights = run_attention(attention="multihead", heads=2)
    query, key, value = (
        rows @ w[f"{name}.weight"].T + w[f"{name}.bias"]
        for name, rows in (("query", QUERIES), ("key", STATES), ("value", STATES))
    )
    halves = slice(0, 4), slice(4, 8)
    heads = [compute_softmax(query[:, half] @ key[:, half].T / 2) for half in halves]
    concatenated = np.hstack([head @ value[:, half] for head, half in zip(heads, halves, strict=True)])
    np.testing.assert_allclose(weights, np.mean(heads, 0), atol=1e-5)
    np.testing.assert_allclose(context, concatenated @ w["output.weight"].T + w["output.bias"], atol=1e-5)


@pytest.mark.parametrize("name", ["additive", "additive-query", "dot", "bilinear", "multihead", "copy"])
def test_padding_gets_no_weight(name):
    _, _, weights = run_attention(padding=2, attention=name)
    assert not weights[:, :2].any()
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-6)


def test_untrained_copy_attention_returns_weighted_segments():
    history = RANDOM.normal(size=(SHAPE.window, 1))
    forecast, weights = Network(SHAPE, NetworkSettings(attention="copy"))(to_batch(history))
    expected = weights[0].detach().numpy() @ history.reshape(SEGMENT_COUNT, 2)
    np.testing.assert_allclose(forecast[0, :, 0].detach(), expected.ravel(), atol=1e-5)


def test_input_attention_weights_tokens_before_encoder():
    encoder = Network(Shape(window=SEGMENT_COUNT, horizon=1), NetworkSettings(attention="input")).encoder
    history, w = RANDOM.normal(size=(SEGMENT_COUNT, 1)), get_parameters(encoder.gate)
    tokens, weights = encoder.embed_segments(
        NetworkInput(to_batch(history), None, torch.zeros(1, 6, 0), torch.zeros(1, SEGMENT_COUNT) > 0)
    )
    expected = compute_softmax(np.tanh(history @ w["key.weight"].T + w["key.bias"]) @ w["vector.weight"][0])
    np.testing.assert_allclose(weights[0, 0].detach(), expected, atol=1e-6)
    np.testing.assert_allclose(tokens[0, :, 0].detach(), SEGMENT_COUNT * expected * history[:, 0], atol=1e-5)
