import pytest

from gateway import SettingsError, load_settings

TOKEN = "s3cret-s3cret-s3cret"
FILE = """\
# Zürich
server: {port: 9000}
clusters:
  - name: prod
    kubernetes: {kubeconfig: kube/config}
    pools:
      url: http://pools:8000
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text=None, environment=None, encoding="utf-8", **options):
        if text is not None:
            (tmp_path / "fleetgraph.yaml").write_bytes(text.encode(encoding))
        return load_settings(environment=environment or {}, **options)

    return load


def complaint(load, *arguments, **options):
    with pytest.raises(SettingsError) as caught:
        load(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("text", [None, "", "# nothing yet\n", "---\n", "redis:\n"])
def test_without_settings_the_current_context_is_served_on_loopback(load, text):
    settings = load(text)
    assert [cluster.name for cluster in settings.clusters] == ["default"]
    assert (settings.server.host, settings.server.port) == ("127.0.0.1", 8000)
    assert not settings.writes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(load, encoding, newline):
    assert load(FILE.replace("\n", newline), encoding=encoding) == load(FILE)


def test_no_break_spaces_from_a_web_page_read_as_spaces(load):
    assert load(FILE.replace(" ", "\xa0")) == load(FILE)


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "other.yaml").write_text(FILE)
    settings = load_settings(tmp_path / "other.yaml", environment={})
    assert settings.clusters[0].kubernetes.kubeconfig == tmp_path / "kube/config"


def test_flags_override_variables_which_override_the_file(load):
    variables = {"FLEETGRAPH_SERVER__PORT": "9001"}
    assert load(FILE).server.port == 9000
    assert load(FILE, variables, flags={"port": None}).server.port == 9001
    assert load(FILE, variables, flags={"port": 0}).server.port == 0


def test_variables_reach_into_lists(load):
    variables = {f"FLEETGRAPH_SERVER__ALLOWED_HOSTS__{n}": f"h{n}.example" for n in range(12)}
    variables["FLEETGRAPH_CLUSTERS__0__POOLS__URL"] = "http://other:1"
    variables["FLEETGRAPH_SERVER__CORS_ORIGINS"] = '["https://App.example:443/"]'
    settings = load(FILE, dict(sorted(variables.items())))
    assert (settings.clusters[0].name, settings.clusters[0].pools.url) == ("prod", "http://other:1")
    assert settings.server.allowed_hosts == tuple(f"h{n}.example" for n in range(12))
    assert settings.server.cors_origins == ("https://app.example",)


def test_a_variable_changes_only_one_use_of_an_anchor(load):
    text = """
clusters:
  - &first {name: a, kubernetes: {}, pools: {url: "http://pools:1"}}
  - {<<: *first, name: b}
"""
    first, second = load(text, {"FLEETGRAPH_CLUSTERS__1__POOLS__URL": "http://b:1"}).clusters
    assert (first.pools.url, second.name, second.pools.url) == ("http://pools:1", "b", "http://b:1")


def test_the_variables_that_kubernetes_sets_for_a_service_are_ignored(load):
    injected = {"FLEETGRAPH_PORT": "tcp://10.0.0.1:8000", "FLEETGRAPH_REDIS_SERVICE_PORT": "6379"}
    assert load(FILE, injected) == load(FILE)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("no", "no"),
        ("0123", "0123"),
        ("1.10", "1.10"),
        ("2024-01-02", "2024-01-02"),
        ("a-${NAME}", "a-# {x}"),
        ("${UNSET:-spare}", "spare"),
        ("$${NAME}", "${NAME}"),
        ("pa$$word", "pa$$word"),
    ],
)
def test_text_stays_as_written(load, written, read):
    settings = load(f"clusters:\n- kubernetes: {{}}\n  name: {written}\n", {"NAME": "# {x}"})
    assert settings.clusters[0].name == read


def test_a_secret_comes_from_a_file_unless_a_variable_replaces_it(load, tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\n")
    text = "auth: {tokens: [{name: ci, role: viewer, token_file: token}]}"
    assert load(text).auth.tokens[0].token.get_secret_value() == TOKEN
    replaced = load(text, {"FLEETGRAPH_AUTH__TOKENS__0__TOKEN": TOKEN * 2})
    assert replaced.auth.tokens[0].token.get_secret_value() == TOKEN * 2


def test_saved_files_become_the_cluster_default_beside_the_others(load, tmp_path):
    prod, default = load(FILE, saved=[tmp_path / "nodes.json"]).clusters
    assert (prod.name, default.name) == ("prod", "default")
    assert default.kubernetes.files == (tmp_path / "nodes.json",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (FILE + "writs: true", "line 8: unknown key 'writs'; did you mean 'writes'?"),
        (FILE + "      protcted: []", "line 8: clusters[0].pools: unknown key 'protcted'; did"),
        (FILE + "server: {}", "line 8: server: is given twice"),
        (FILE.replace("http://", ""), "line 7: clusters[0].pools.url: should be a URL"),
        (FILE.replace("9000", "99999"), "line 2: server.port: should be less than or equal to"),
        (FILE.replace("name: prod", "name: ${N}"), "line 4: clusters[0].name: the variable N is"),
        (FILE.replace("9000", "${PORT}"), "line 2: inside { } or [ ], a variable needs quotes"),
        (FILE.replace("      url", "\turl"), "line 7: has a tab"),
        (FILE + "---\nwrites: true", "line 9: a second YAML document"),
        ("clusters:\n  - kubernetes: {}", "line 2: clusters[0].name: is required"),
        ("clusters: {name: prod}", "line 1: clusters: should be a list"),
        ("writes: perhaps", "line 1: writes: should be true or false"),
        ("server: &s {host: *s}", "refers to itself"),
        ("writes: \x00", "line 1: holds a control character"),
        ("- server", "should hold keys"),
        ("server: {host: 0.0.0.0}", "listening on 0.0.0.0 needs an auth block"),
        ("server: {cors_origins: ['*']}", "needs an auth block"),
        ("server: {cors_origins: ['https://a.example/app']}", "with no path"),
        ("auth: {}", "line 1: auth: lets nobody in"),
        ("auth: {anonymous: root}", "should be 'viewer', 'operator' or 'admin'"),
    ],
)
def test_a_mistake_is_one_line_that_says_where(load, text, expected):
    message = complaint(load, text)
    assert message.startswith("fleetgraph.yaml") and "\n" not in message
    assert expected in message


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [
        ("FLEETGRAPH_SERVER__PORT", "x", "server.port: should be a whole number"),
        ("FLEETGRAPH_SERVR__PORT", "1", "unknown key 'servr'; did you mean 'server'?"),
        ("FLEETGRAPH_CLUSTERS__5__NAME", "x", "the list has 1 items; count from 0"),
        ("FLEETGRAPH_CLUSTERS__NAME", "x", "has 'name' where the settings have no block of keys"),
    ],
)
def test_a_wrong_variable_is_named(load, variable, value, expected):
    assert complaint(load, FILE, {variable: value}) == f"{variable}: {expected}"


def test_every_mistake_is_reported_at_once(load):
    assert len(complaint(load, "writes: perhaps\nserver: {port: x}").splitlines()) == 2


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (f"token: {TOKEN}, clusters: []", "clusters is empty"),
        (f"token: {TOKEN}, clusters: ", "clusters is empty"),
        (f"token: {TOKEN}, clusters: [prd]", "'prd', which is no configured cluster"),
        (f"token: {TOKEN}}}, {{name: b, role: admin, token: {TOKEN}", "have the same token"),
        ("token: s3cret", "16 or more"),
        (f"token:{TOKEN}", "needs a colon and a space"),
        (f"token: *{TOKEN}", "quote the value"),
        (f"token: !{TOKEN} ", "put the value in quotes"),
        (f"token: [{TOKEN}]", "should be text"),
        (f"token: '{TOKEN}", "end of stream"),
        (f"tokn: {TOKEN}", "did you mean 'token'"),
    ],
)
def test_a_wrong_token_entry_is_refused_without_showing_the_token(load, entry, expected):
    message = complaint(load, f"auth: {{tokens: [{{name: a, role: viewer, {entry}}}]}}")
    assert expected in message
    assert "s3cret" not in message


@pytest.mark.parametrize("quote", ['"', "'", ""])
def test_a_no_break_space_in_a_value_is_kept(load, quote):
    settings = load(f"redis:\n  url: redis://h\n  password: {quote}one,\xa0two{quote}\n")
    assert settings.redis.password.get_secret_value() == "one,\xa0two"


def test_aliases_of_aliases_are_bounded(tmp_path):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(15))
    (tmp_path / "f.yaml").write_text(f"a0: &a0 x\n{levels}")
    with pytest.raises(SettingsError, match="over 200000 values, counting aliases"):
        load_settings(tmp_path / "f.yaml", environment={})


def test_a_pasted_markdown_fence_is_named(tmp_path):
    (tmp_path / "f.yaml").write_text("```yaml\nwrites: true\n```\n")
    with pytest.raises(SettingsError, match="line 1: has a Markdown fence"):
        load_settings(tmp_path / "f.yaml", environment={})
