"""`replyq forget`, beside a running server."""

import sqlalchemy as sa

from tests.fakes.model import Hang
from tests.harness.waiting import until


def everything(app):
    engine = sa.create_engine(app.database_url, poolclass=sa.NullPool)
    return str([app.sql(f"SELECT * FROM {table}") for table in sa.inspect(engine).get_table_names()])


def test_a_forgotten_person_is_nowhere_and_their_old_message_still_gets_no_second_turn(
    bot, model, telegram, database_url
):
    app = bot()
    app.start()
    telegram.numbers = iter(range(987_654_000, 987_655_000))
    ann, bo, group = telegram.person(), telegram.person(), telegram.group()
    private = telegram.say(ann, "my walrus")
    public = telegram.say(ann, "our walrus", group, mention=True)
    telegram.wait_for(group, "walrus")
    model.rule = lambda request: "Noted." if "agreed" in request.text else None
    telegram.say(bo, "agreed", group, mention=True, quote=public)
    unheard = telegram.say(ann, "not for the bot", group)
    telegram.edit(unheard, "an edited walrus")
    later = {"channel": "tg", "conversation": ann, "sender": ann, "text": "walrus", "cron": "0 0 1 1 *"}
    app.api.post("/v1/schedules", json=later).raise_for_status()
    telegram.wait_for_acknowledgements()
    until(lambda: [one["delivery"] for one in app.requests()] == ["sent"] * 3)
    spent = app.sql("SELECT sum(input_tokens) FROM spend")
    assert "an edited walrus" in everything(app) and spent[0][0]

    assert app.cli("forget", "--sender", ann, "--json").json == {
        "conversations": 2,
        "requests": 2,
        "schedules": 1,
    }
    assert "walrus" not in everything(app) and f"'{ann}'" not in everything(app)
    assert not any(b"walrus" in path.read_bytes() for path in app.folder.parent.glob("store.db*"))
    assert app.sql("SELECT sum(input_tokens) FROM spend") == spent
    assert "nothing is stored" in app.cli("forget", "--sender", ann).err

    telegram.redeliver(private)
    telegram.say(ann, "hello again")
    telegram.wait_for(private.chat, "re: hello again")
    assert [request.said for request in model.requests[3:]] == [["hello again"]]
    assert [one["text"] for one in app.requests()] == ["hello again", "agreed"]


def test_forgetting_someone_in_mid_turn_ends_their_work_and_frees_the_conversation(deploy, model, database_url):
    app = deploy(agents={"assistant": model.settings()})
    app.start()
    model.script(hang := Hang())
    app.send("walrus", id="first")
    until(lambda: hang.reached)
    app.send("more walrus")
    bos = app.send("mine", sender="bo")
    assert app.cli("forget", "--sender", "ann", "--json").json["requests"] == 2
    assert app.wait(bos)["reply"] == "re: mine"
    until(lambda: "claim_lost" in app.logs())
    hang.release()
    assert "walrus" not in everything(app)
    assert app.sql("SELECT live, unsent, current, worker FROM conversations") == [(0, 0, None, None)]
    again = app.api.post(
        "/v1/messages", json={"conversation": "chat", "sender": "ann", "text": "x", "id": "first"}
    )
    assert again.status_code == 409


def test_forgetting_a_conversation_drops_its_unsent_reply_and_spares_the_others(bot, telegram):
    app = bot()
    app.start()
    ann = telegram.person()
    outage = telegram.fail("send", "limit", chat=telegram.direct(ann), times=999)
    telegram.say(ann, "walrus")
    app.wait_for_any("answered")
    kept = app.wait(app.send("same id, other channel", ann))
    assert "known in api and tg" in app.cli("forget", "--conversation", ann).err
    assert app.cli("forget", "--conversation", ann, "--channel", "tg").code == 0
    outage.end()
    telegram.say(ann, "hi")
    telegram.wait_for(telegram.direct(ann), "re: hi")
    assert telegram.texts(telegram.direct(ann)) == ["re: hi"] and "walrus" not in everything(app)
    assert app.request(kept["id"]) == kept


def test_forgetting_does_not_undo_a_revocation(deploy):
    app = deploy()
    app.start("gateway")
    app.send("hi")
    assert app.cli("pair", "revoke", "api", "ann").code == app.cli("forget", "--sender", "ann").code == 0
    assert (
        app.api.post("/v1/messages", json={"conversation": "c", "sender": "ann", "text": "x"}).status_code
        == 403
    )
