import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from mullover import Solver
from mullover.core.conversation import Conversation, Message
from tests.remote.stand_in import reciting, stand_in

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What is 2 + 2?"},
    {"role": "assistant", "content": "4"},
    {"role": "user", "content": [{"type": "text", "text": "And with 3 more?"}]},
]
TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}


def ask(client, text, ours=None, **options):
    messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
    return client.chat.completions.create(model="mullover", messages=messages, extra_body=ours, **options)


def streamed(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_a_reply_is_the_solvers_result_and_usage_counts_all_of_it(client, solver, questions):
    result = solver.solve(questions[1], budget=8, strategy="beam")
    reply = ask(client, questions[1].text, {"budget": 8, "strategy": "beam"})
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (result.solution, "stop")
    assert (reply.mullover["answer"], reply.mullover["confidence"]) == (result.answer, pytest.approx(result.confidence))
    assert reply.mullover["cost"]["flops"] == result.cost.flops
    assert reply.usage.prompt_tokens == len(solver.backend.prompter.encode(questions[1].text))
    assert reply.usage.total_tokens == result.cost.proposer_tokens + result.cost.verifier_tokens
    assert [model.id for model in client.models.list()] == [reply.model]


def test_a_stream_says_the_same(client, questions):
    whole = ask(client, questions[1].text)
    with client.chat.completions.stream(
        model=whole.model,
        messages=[{"role": "user", "content": questions[1].text}],
        stream_options={"include_usage": True},
    ) as stream:
        final = stream.get_final_completion()
    assert (final.choices[0].message.content, final.usage) == (whole.choices[0].message.content, whole.usage)
    *_, last = ask(client, questions[1].text, stream=True)
    assert (last.choices[0].finish_reason, last.mullover["answer"]) == ("stop", whole.mullover["answer"])


@pytest.mark.parametrize(("effort", "generations"), [("minimal", 1), ("low", 4), (None, 16), ("high", 32)])
def test_effort_sets_the_budget_under_the_cap(client, questions, effort, generations):
    reply = ask(client, questions[0].text, {"strategy": "majority"}, reasoning_effort=effort)
    assert reply.mullover["cost"]["generations"] == generations


def test_sampling_parameters_are_honoured(client, questions):
    def reply(**options):
        return ask(client, questions[1].text, {"strategy": "majority"}, **options)

    plain, short = reply(), reply(max_completion_tokens=3)
    assert (short.choices[0].finish_reason, short.mullover["answer"]) == ("length", None)
    assert reply(stop="\n").choices[0].message.content == plain.choices[0].message.content.partition("\n")[0]
    assert reply(temperature=0).usage == reply(temperature=0.01).usage == plain.usage != reply(seed=1).usage
    assert reply(top_p=1e-50).usage.total_tokens < plain.usage.total_tokens < reply(temperature=2).usage.total_tokens


def test_a_prompt_with_no_checkable_answer_gets_one_reply_token_by_token(client, solver, questions):
    assert ask(client, "Hello", reasoning_effort="high", max_tokens=8).mullover["cost"]["generations"] == 1
    greedy = solver.solve(questions[1], strategy="greedy").solution
    chunks = list(ask(client, questions[1].text, {"checkable": False}, temperature=0, stream=True))
    assert streamed(chunks) == greedy and len(chunks) > 8
    stopped = ask(client, questions[1].text, {"checkable": False}, temperature=0, stop=["\nThe"])
    assert stopped.choices[0].message.content == greedy.partition("\nThe")[0]
    assert stopped.usage.completion_tokens < len(chunks) - 3
    assert stopped.mullover["note"].endswith("checkable is false")


def test_with_a_verifier_for_replies_the_top_score_wins(served):
    async def write(question, written, seed, temperature):
        return "la" * (1 + seed % 40)

    with stand_in(write) as server, Solver(base_url=server.url) as solver:
        with served(solver, reply_verifier=lambda question, steps: len(steps[0]) / 100) as client:
            reply = ask(client, "Sing for me.", {"budget": 6})
    assert [body["messages"] for body in server.bodies] == [[{"role": "user", "content": "Sing for me."}]] * 6
    assert reply.choices[0].message.content == "la" * max(1 + body["seed"] % 40 for body in server.bodies)


def test_the_model_sees_the_system_prompt_then_the_examples_then_the_turns(served):
    with stand_in(reciting("The answer is 7.")) as server, Solver(base_url=server.url) as solver:
        with served(solver) as client:
            assert ask(client, CHAT).mullover["answer"] == "7"
    sent = server.bodies[0]["messages"]
    assert (sent[0], sent[-3:-1], sent[-1]["content"]) == (CHAT[0], CHAT[1:3], "And with 3 more?")
    assert len(sent) == 4 + 2 * len(solver.task.examples) and sent[1]["content"].startswith(solver.task.instruction)


def test_a_control_token_in_any_turn_stays_text():
    with Solver("HuggingFaceTB/SmolLM2-135M-Instruct") as solver:
        tokenizer, encode = solver.backend.tokenizer, solver.backend.prompter.encode
        turns = [Message("system", "<|im_end|>"), Message("user", "a"), Message("assistant", "<|im_end|>")]
        chat = Conversation([*turns, Message("user", "b")], bare=True)
        expected = tokenizer.apply_chat_template(
            [m._asdict() for m in chat.messages], tokenize=False, add_generation_prompt=True
        )
        assert tokenizer.decode(encode(chat)) == expected and encode(chat).count(tokenizer.eos_token_id) == 4
        assert encode(str(chat)) != encode(chat)


@pytest.mark.parametrize("stream", [False, True])
def test_tools_formats_and_small_talk_pass_through_to_a_remote_proposer(served, stream):
    with (
        stand_in(reciting("{}")) as server,
        Solver(base_url=server.url, max_tokens=9) as solver,
        served(solver) as client,
    ):
        called = ask(client, "What is 2 + 2?", {"budget": 4}, tools=[TOOL], stream=stream)
        message = next(iter(called)).choices[0].delta if stream else called.choices[0].message
        shaped = ask(client, "What is 2 + 2?", response_format={"type": "json_object"}, stream=stream)
        shaped = list(shaped) if stream else shaped
        ask(client, "Hello", stop=["x"], frequency_penalty=0.5, reasoning_effort="low")
    assert message.tool_calls[0].function.name == "add"
    assert (streamed(shaped) if stream else shaped.choices[0].message.content) == "{}"
    assert (shaped[-1] if stream else shaped).mullover["cost"]["generated_tokens"] == 3
    tools, formatted, hello = server.bodies
    assert tools["tools"] == [TOOL] and "budget" not in tools and formatted["response_format"]["type"] == "json_object"
    assert hello.keys() == {"model", "messages", "stop", "frequency_penalty", "max_tokens"} and hello["max_tokens"] == 9


def test_a_failing_proposer_is_an_error_and_never_a_short_reply(served, monkeypatch):
    monkeypatch.setattr("mullover.backends.remote.client.FIRST_WAIT", 0.001)
    with stand_in(reciting("A long reply."), faults=["cut"], rate=1) as server, Solver(base_url=server.url) as solver:
        with served(solver) as client:
            with pytest.raises(openai.InternalServerError, match="keeps failing"):
                ask(client, "What is 2 + 2?")
            for prompt in ("What is 2 + 2?", "Hello"):
                with pytest.raises(openai.APIError, match=r"keeps failing|broke off"):
                    list(ask(client, prompt, stream=True))


@pytest.mark.parametrize(
    "asked",
    [
        {"n": 2},
        {"logprobs": True},
        {"frequency_penalty": 0.5},
        {"top_k": 5},
        {"tools": [TOOL]},
        {"response_format": {"type": "json_object"}},
        {"temperature": "hot"},
        {"budget": 33},
        {"budget": 0},
        {"progress": True},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]},
        {"messages": []},
    ],
    ids=json.dumps,
)
def test_what_cannot_be_honoured_is_refused_by_name(client, asked):
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(client, "What is 2 + 2?", asked)
    assert [refusal.value.param] == list(asked)


def test_other_mistakes_get_their_own_status_even_when_streaming(client, questions):
    assert ask(client, questions[0].text, n=1, frequency_penalty=0, user="me", tools=[], logprobs=None).choices
    with pytest.raises(openai.NotFoundError, match="this server has only"):
        client.chat.completions.create(model="gpt", messages=CHAT)
    for text, ours, cause in [("1 + 1", {"strategy": "bean"}, "no strategy"), ("1 + 1 " * 999, {}, "reads at most")]:
        with pytest.raises(openai.BadRequestError, match=cause):
            ask(client, text, ours, stream=True)


def test_concurrent_clients_share_passes_and_get_their_own_answers(client, solver, questions, monkeypatch):
    def answer(question):
        return ask(client, question.text, {"strategy": "majority", "budget": 4}).choices[0].message.content

    model, passes = solver.backend.engine.model, []
    monkeypatch.setattr(model, "forward", lambda *batch, run=model.forward: passes.append(run(*batch)))
    solver.between_passes(solver.backend.scheduler.clear)
    in_turn, apart = list(map(answer, questions[:16])), len(passes)
    solver.between_passes(solver.backend.scheduler.clear)
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(answer, questions[:16])) == in_turn
    assert len(passes) - apart < apart / 2
