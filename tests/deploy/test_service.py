import asyncio
import io
import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest
from deploy.generated import make_hourly, make_items, make_shop, make_stores, start_server
from pydantic import ValidationError

import attncast
from attncast.cli import main
from attncast.deploy.service.app import build_service
from attncast.deploy.service.middleware import MAX_BODY_BYTES, AccessMiddleware
from attncast.deploy.service.schemas import ForecastRequest
from attncast.deploy.service.server import validate_host

ROW = {"ds": "2024-01-26T00:00", "y": 100}


def to_records(table):
    return json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))


def get_forecast_values(forecast):
    return pd.DataFrame(forecast).filter(like="forecast").to_numpy()


@pytest.fixture(scope="module")
def served_file(tmp_path_factory):
    return tmp_path_factory.mktemp("served") / "model.safetensors"


@pytest.fixture(scope="module")
def server(served_file, hourly_model):
    shutil.copy(hourly_model, served_file)
    with (
        start_server(served_file) as (address, _),
        httpx.Client(base_url=address, timeout=60, trust_env=False) as client,
    ):
        yield client


@pytest.fixture
def client(server, served_file, hourly_model):
    shutil.copy(hourly_model, served_file)
    return server


def test_library_cli_and_service_agree(client, served_file, shop_model, tmp_path, capsys):
    shutil.copy(shop_model, served_file)
    data = make_shop(1200)
    data.loc[1140, "y"] = np.nan
    history, future = data[1100:1150], data[1150:1157][["ds", "price", "event"]]
    expected = attncast.load(shop_model).predict(history, future=future, level=[80])

    request = {"history": to_records(history), "future": to_records(future), "level": [80]}
    served = pd.DataFrame(client.post("/forecast", json=request).json()["forecast"])
    pd.concat([history, future]).to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(shop_model), str(tmp_path / "new.csv"), "--level", "80"]) == 0
    for table in (served, pd.read_csv(io.StringIO(capsys.readouterr().out))):
        assert list(table.columns) == list(expected.columns)
        assert pd.to_datetime(table["ds"]).tolist() == future["ds"].tolist()
        np.testing.assert_allclose(
            get_forecast_values(table), get_forecast_values(expected), rtol=0, atol=1e-4 * data["y"].std()
        )

    for changes, field in (
        ({"future": None}, "future"),
        ({"history": [{"ds": "2024-01-06", "y": 1}]}, "history"),
    ):
        detail = client.post("/forecast", json=request | changes).json()["detail"][0]
        assert detail["loc"] == ["body", field]
        assert "price" in detail["msg"]


def test_service_forecasts_each_series(client, hourly_model):
    data = make_stores(200)
    forecast = client.post("/forecast", json={"history": to_records(data), "horizon": 2}).json()["forecast"]
    assert [row["unique_id"] for row in forecast] == list("aabbcc")
    expected = attncast.load(hourly_model).predict(data, horizon=2)
    np.testing.assert_allclose(get_forecast_values(forecast), get_forecast_values(expected))


def test_service_gives_totals_and_id_columns(client, served_file):
    data = make_items(67)
    is_new = data["date"] >= "2024-03-01"
    forecaster = attncast.Forecaster(model="linear", id=["store", "item"], horizon=7).fit(data[~is_new])
    forecaster.save(served_file)
    history = to_records(data[is_new].rename(columns={"date": "ds", "sales": "y"}))
    first = client.post("/forecast", json={"history": history}).json()["forecast"][0]
    assert list(first.values())[:4] == ["north/1", "north", 1, "2024-03-08T00:00:00"]

    options = {"period": "W", "statistic": "max", "group_by": ["store"]}
    totals = client.post("/forecast", json={"history": history} | options).json()["forecast"]
    expected = forecaster.predict_totals(data, **options)
    np.testing.assert_allclose(get_forecast_values(totals), get_forecast_values(expected))
    assert [(row["store"], row["complete"]) for row in totals[:2]] == [("north", True), ("north", False)]


def test_attention_is_optional(client):
    assert "attention" not in client.post("/forecast", json={}).json()
    attention = client.post("/forecast", json={"attention": True}).json()["attention"]
    assert sum(row["weight"] for row in attention) == pytest.approx(1, abs=1e-5)


def test_service_describes_model(client):
    assert client.base_url.host == "127.0.0.1"
    assert client.get("/health").json() == {"status": "ok"}
    model = client.get("/model").json()
    assert (model["horizon"], model["freq"], model["newest"]) == (24, "h", "2024-01-25T23:00:00")
    assert set(client.get("/openapi.json").json()["paths"]) == {"/forecast", "/health", "/model"}


@pytest.mark.parametrize(
    ("body", "location"),
    [
        ({"history": []}, ["history"]),
        ({"history": [ROW, {"ds": "2024-01-27"}]}, ["history", 1, "y"]),
        ({"history": [ROW | {"y": "much"}]}, ["history", 0, "y"]),
        ({"history": [ROW, ROW | {"ds": "soon"}]}, ["history", 1, "ds"]),
        ({"history": [ROW | {"ds": "\ud800"}]}, ["history", 0, "ds"]),
        ({"history": [ROW | {"unique_id": "a"}, ROW]}, ["history", 1, "unique_id"]),
        ({"history": [ROW | {"ds": "1700-01-01"}, ROW | {"ds": "8000-01-01"}]}, ["history"]),
        ({"history": [ROW | {"y": 1e308}]}, ["history"]),
        ({"history": [ROW | {"unique_id": 1.5}]}, ["history", 0, "unique_id"]),
        ({"level": 0.8}, ["level"]),
        ({"group_by": 1}, ["group_by"]),
        ([ROW], []),
        ({"history": [ROW | {"unique_id": name} for name in range(99)], "horizon": 10_000}, ["horizon"]),
        ({"future": [{"ds": "2024-01-26"}]}, ["future"]),
        ({"horizon": 10_001}, ["horizon"]),
        ({"level": [0.8]}, ["level", 0]),
        ({"level": [float("nan")]}, ["level", 0]),
        ({"level": [99.99999999999999]}, ["level", 0]),
        ({"period": "fortnight"}, ["period"]),
        ({"statistic": "median"}, ["statistic"]),
        ({"group_by": "region"}, ["group_by"]),
        ({"levels": [80]}, ["levels"]),
    ],
)
def test_invalid_input_names_its_field(client, body, location):
    response = client.post("/forecast", content=json.dumps(body), headers={"content-type": "application/json"})
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["body", *location]


def test_unknown_row_keys_are_ignored(client):
    plain, extra = ({"history": [ROW | keys]} for keys in ({}, {"Y": "x", " ds": 3.5, "remark": {"a": []}}))
    assert client.post("/forecast", json=extra).json() == client.post("/forecast", json=plain).json()


def test_equivalent_json_values_give_the_same_response(client):
    strict = {"history": [ROW], "horizon": 2, "level": [80], "quantiles": [0.9]}
    loose = {"history": [ROW | {"y": "100.0"}], "horizon": 2.0, "level": 80, "quantiles": 0.9, "attention": None}
    assert client.post("/forecast", json=loose).json() == client.post("/forecast", json=strict).json()
    assert client.post("/forecast").json() == client.post("/forecast", json={"quantiles": None}).json()
    assert len(client.post("/forecast").json()["forecast"]) == 24


@pytest.mark.parametrize("value", [{"a": 1}, [1], "\ud800", 10**400])
def test_invalid_covariate_names_its_cell(client, served_file, shop_model, value):
    shutil.copy(shop_model, served_file)
    body = {"future": [{"ds": "2024-01-06", "Price ": 1}, {"ds": "2024-01-07", "price": value}]}
    response = client.post("/forecast", content=json.dumps(body), headers={"content-type": "application/json"})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "future", 1, "price"])


def test_malformed_json_and_unknown_routes_are_explained(client):
    response = client.post("/forecast", content="{\n 'horizon': 3}", headers={"content-type": "application/json"})
    assert response.status_code == 422 and "line 2 column 2" in response.json()["detail"][0]["msg"]
    for path, status in (("/", 404), ("/forecast", 405)):
        assert client.get(path).status_code == status and "POST /forecast" in client.get(path).text


def test_service_rejects_other_content_types(client):
    response = client.post("/forecast", content="{}", headers={"content-type": "text/plain"})
    assert (response.status_code, response.json()["detail"][0]["loc"]) == (415, ["header", "content-type"])


def test_service_rejects_large_content_length(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        head = f"POST /forecast HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_service_rejects_large_chunked_body(client):
    assert client.post("/forecast", content=iter([b" " * MAX_BODY_BYTES, b"{}"])).status_code == 413


MANY_KEYS = dict.fromkeys(map(str, range(20_000)), ())


@pytest.mark.parametrize("body", [MANY_KEYS, {"future": [{}] * 20_000}, {"level": ["x"] * 20_000}])
def test_error_count_does_not_grow_with_body(body):
    with pytest.raises(ValidationError) as error:
        ForecastRequest.model_validate(body)
    assert error.value.error_count() <= len(ForecastRequest.model_fields) + 1


def test_stalled_upload_times_out(hourly_model):
    async def stream_body():
        yield b"{"
        await asyncio.Event().wait()

    transport = httpx.ASGITransport(AccessMiddleware(build_service(hourly_model), read_timeout=0.01))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
    assert asyncio.run(client.post("/forecast", content=stream_body())).status_code == 408


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGTERM")
def test_sigterm_stops_service_during_stalled_upload(hourly_model):
    with start_server(hourly_model) as (address, process):
        url = httpx.URL(address)
        with socket.create_connection((url.host, url.port), timeout=60) as connection:
            head = "POST /forecast HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
            connection.sendall(head.encode())
            assert connection.recv(12) == b"HTTP/1.1 100"
            process.terminate()
            process.wait(timeout=25)  # before the middleware's read timeout
        assert "Traceback" not in process.stderr.read()


def test_service_without_token_rejects_other_origins(client):
    origins = {f"http://127.0.0.1:{client.base_url.port}": 200, "http://example.test": 403, "null": 403}
    for origin, status in origins.items():
        assert client.get("/model", headers={"origin": origin}).status_code == status


def test_service_reloads_file_without_dropping_requests(client, served_file):
    def get_first_timestamp(_):
        return client.post("/forecast", json={}).raise_for_status().json()["forecast"][0]["ds"]

    forecaster = attncast.load(served_file)
    forecaster.update(make_hourly(605))
    with ThreadPoolExecutor(4) as clients:
        starts = clients.map(get_first_timestamp, range(40))
        assert next(starts) == "2024-01-26T00:00:00"
        forecaster.save(served_file)
        assert get_first_timestamp(None) == "2024-01-26T05:00:00"
        assert set(starts) <= {"2024-01-26T00:00:00", "2024-01-26T05:00:00"}

    served_file.write_bytes(b"cut")
    assert get_first_timestamp(None) == "2024-01-26T05:00:00"
    assert client.get("/health").json() == {"status": "stale"}


def test_service_without_token_accepts_only_loopback_hosts(client):
    assert client.get("/model", headers={"host": "example.test:8000"}).status_code == 403
    for host in ("localhost", "localhost:8000", "[::1]", "[::1]:8000"):
        assert client.get("/model", headers={"host": host}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.test"])
def test_public_host_requires_token(host):
    with pytest.raises(attncast.DataError, match="ATTNCAST_TOKEN"):
        validate_host(host, None)
    validate_host(host, "secret")


def test_token_protects_model_and_forecasts(hourly_model):
    transport = httpx.ASGITransport(build_service(hourly_model, "secret"))
    client = httpx.AsyncClient(transport=transport, base_url="http://example.test")
    for authorization, status in (("", 401), ("Bearer wrong", 401), ("Basic secret", 401), ("Bearer secret", 200)):
        client.headers["authorization"] = authorization
        assert asyncio.run(client.get("/model")).status_code == status
        assert asyncio.run(client.post("/forecast", json={})).status_code == status
    del client.headers["authorization"]
    assert asyncio.run(client.get("/health")).status_code == 200


def test_busy_port_gives_error_message(client, hourly_model, capsys):
    assert main(["serve", str(hourly_model), "--port", str(client.base_url.port)]) == 2
    assert "--port" in capsys.readouterr().err
