import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster import BUCKET
from tests.core.tables import correlated
from tests.support import Server, answer, problem, wait_until

ROWS = correlated(10, 3)


def replicas(folder, **settings):
    with Server(folder, **settings) as one, Server(folder, **settings) as other:
        yield one.client, other.client


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Clients of two server processes that share one folder."""
    yield from replicas(tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="module")
def pair_on_s3(tmp_path_factory, object_store):
    settings = object_store.environment | {"PCA_STORE_URL": f"s3://{BUCKET}/aliases"}
    yield from replicas(tmp_path_factory.mktemp("unused"), **settings)


def point(client, name, model, headers=None):
    return client.put(f"/v1/aliases/{name}", json={"model_id": model["id"]}, headers=headers)


def test_an_alias_stands_for_its_model_and_moves_at_once(client):
    alias = {"id": "moving"}
    for count in 1, 2:
        model = client.fit(ROWS, n_components=count)
        expected = {"name": "moving", "model_id": model["id"]}
        assert answer(point(client, "moving", model)) == answer(client.get("/v1/aliases/moving")) == expected
        response = client.apply(alias, "transform", ROWS)
        assert response.headers["pca-model-id"] == model["id"]
        assert answer(response)["data"] == client.scores(model, ROWS)
        assert answer(client.apply(alias, "append", ROWS), 201)["parents"] == [model["id"]]


def test_an_alias_set_to_another_takes_its_model_and_does_not_follow_it(client):
    old, new = client.fit(ROWS), client.fit(ROWS)
    point(client, "leader", old)
    point(client, "follower", {"id": "leader"})
    point(client, "leader", new)
    assert answer(client.get("/v1/aliases/follower"))["model_id"] == old["id"]


def test_a_model_cannot_be_deleted_while_an_alias_names_it(client):
    model = client.fit(ROWS)
    point(client, "keeper", model)
    for name in model["id"], "keeper":
        assert "'keeper'" in problem(client.delete(f"/v1/models/{name}"), 409, "model_in_use")["detail"]
    assert client.delete("/v1/aliases/keeper").status_code == 204
    problem(client.delete("/v1/aliases/keeper"), 404, "alias_not_found")
    problem(client.get("/v1/models/keeper"), 404)
    assert client.delete(f"/v1/models/{model['id']}").status_code == 204
    problem(point(client, "keeper", model), 404, "model_not_found")


@pytest.mark.parametrize("name", ["Live", "m_1", "-a", ".a", "a" * 64, "a%0A", "%C3%A9", "file", "merge", "import"])
def test_a_name_outside_the_rule_is_refused(client, name):
    problem(point(client, name, client.fit(ROWS)), 422, "invalid_alias")
    problem(client.get(f"/v1/aliases/{name}"), 404)


def test_the_list_pages_through_the_aliases_by_name(client):
    model, names = client.fit(ROWS), ["0", "0-a", "0.a", "00", "0" * 63]
    for name in reversed(names):
        point(client, name, model)
    listed, options = [], {"limit": 2}
    while options.get("cursor", True):
        page = answer(client.get("/v1/aliases", params=options))
        listed += [item["name"] for item in page["items"]]
        options["cursor"] = page["next_cursor"]
    assert listed[:5] == names
    assert listed == sorted(set(listed))


def test_another_process_sees_an_alias_move_and_go(pair):
    one, other = pair
    for model in one.fit(ROWS), one.fit(ROWS):
        point(one, "seen", model)
        wait_until(lambda model=model: answer(other.get("/v1/models/seen")) == model)
    one.delete("/v1/aliases/seen")
    wait_until(lambda: other.get("/v1/models/seen").status_code == 404)


def test_a_delete_racing_an_alias_move_in_another_process_leaves_no_alias_dangling(pair):
    one, other = pair
    safe = one.fit(ROWS)
    with ThreadPoolExecutor(1) as pool:
        for trial in range(60):
            point(one, "raced", safe)
            model = one.fit(ROWS)
            moving = pool.submit(point, other, "raced", model)
            time.sleep(trial % 10 / 5000)  # sweeps the delete across the move
            outcome = one.delete(f"/v1/models/{model['id']}").status_code, moving.result().status_code
            assert outcome in [(204, 404), (409, 200)]
            target = answer(one.get("/v1/aliases/raced"))["model_id"]
            assert answer(one.get(f"/v1/models/{target}")) == (safe if outcome == (204, 404) else model)


def test_an_alias_keeps_answering_while_its_models_are_replaced_and_deleted(pair):
    one, other = pair
    first = one.fit(ROWS)
    point(one, "steady", first)

    def replace(old):
        for _ in range(30):
            point(one, "steady", new := one.fit(ROWS))
            assert one.delete(f"/v1/models/{old['id']}").status_code == 204
            old = new

    with ThreadPoolExecutor(1) as pool:
        replacing = pool.submit(replace, first)
        statuses = {other.get("/v1/models/steady").status_code for _ in range(300)}
        replacing.result()
    assert statuses == {200}


def test_an_alias_changes_only_if_its_preconditions_hold(client):
    old, new = client.fit(ROWS), client.fit(ROWS)
    etag = f'"{old["id"]}"'
    problem(point(client, "guarded", old, {"If-Match": "*"}), 412, "precondition_failed")
    assert point(client, "guarded", old, {"If-None-Match": "*"}).headers["etag"] == etag
    for value in "*", etag, f"W/{etag}":
        assert old["id"] in problem(point(client, "guarded", new, {"If-None-Match": value}), 412)["detail"]
    for value in f'"{new["id"]}"', f"W/{etag}", "":
        problem(point(client, "guarded", new, {"If-Match": value}), 412)
        problem(client.delete("/v1/aliases/guarded", headers={"If-Match": value}), 412)
    assert client.get("/v1/aliases/guarded").headers["etag"] == etag
    for value in "*", etag, old["id"], f'"other", {etag}':
        answer(point(client, "guarded", old, {"If-Match": value}))
    assert client.delete("/v1/aliases/guarded", headers={"If-Match": etag}).status_code == 204


@pytest.mark.parametrize("store", ["pair", "pair_on_s3"])
def test_of_many_conditional_changes_across_replicas_just_one_is_made(request, store):
    clients = request.getfixturevalue(store)
    first, *models = (clients[0].fit(ROWS) for _ in range(6))
    headers = {"If-Match": f'"{first["id"]}"'}

    def change(number):
        client = clients[number % 2]
        if number == len(models):
            return client.delete("/v1/aliases/contested", headers=headers)
        return point(client, "contested", models[number], headers)

    with ThreadPoolExecutor(6) as pool:
        for _ in range(4):
            answer(point(clients[0], "contested", first))
            [made] = [response for response in pool.map(change, range(6)) if response.status_code not in (404, 412)]
            assert made.is_success
            assert clients[1].get("/v1/aliases/contested").headers.get("etag") == made.headers.get("etag")


@pytest.mark.parametrize("store", ["pair", "pair_on_s3"])
def test_updates_in_turn_on_two_replicas_lose_no_rows_and_meet_no_404(request, store):
    clients = request.getfixturevalue(store)
    point(clients[0], "daily", model := clients[0].fit(ROWS))
    for day in range(6):
        writer, reader = clients[day % 2], clients[1 - day % 2]
        old, model = model, answer(writer.apply({"id": "daily"}, "append", ROWS), 201)
        answer(reader.get("/v1/models/daily"))  # which it now has in its cache
        answer(point(writer, "daily", model))
        writer.delete(f"/v1/models/{old['id']}").raise_for_status()
        reader.part({"id": "daily"}, "diagnostics")  # which needs a file that is not cached
    assert model["n_samples"] == 7 * len(ROWS)


@pytest.mark.parametrize("store", ["pair", "pair_on_s3"])
def test_racing_appends_keep_their_rows_once_and_leave_no_loser(request, store):
    clients = request.getfixturevalue(store)
    point(clients[0], "racing", clients[0].fit(ROWS, tags="racing"))

    def append(number):
        key = {"Idempotency-Key": f"racing-{number}"}
        return answer(clients[number % 2].apply({"id": "racing"}, "append", ROWS, headers=key, move_alias=True), 201)

    with ThreadPoolExecutor(3) as pool:
        children, again = (list(pool.map(append, range(6))) for _ in range(2))
    assert children == again
    models = answer(clients[1].get("/v1/models?tag=racing"))["items"]
    assert [model["n_samples"] for model in models] == [count * len(ROWS) for count in range(7, 0, -1)]
    assert answer(clients[1].get("/v1/aliases/racing"))["model_id"] == models[0]["id"]


def test_a_retried_append_adds_no_rows_even_if_its_model_has_been_deleted(client):
    def append(**headers):
        return client.apply({"id": "pruned"}, "append", ROWS, headers=headers, move_alias=True)

    point(client, "pruned", client.fit(ROWS))
    child, _ = answer(append(**{"Idempotency-Key": "pruned"}), 201), append()
    client.delete(f"/v1/models/{child['id']}").raise_for_status()
    problem(append(**{"Idempotency-Key": "pruned"}), 404, "model_not_found")
    assert answer(client.get("/v1/models/pruned"))["n_samples"] == 3 * len(ROWS)
