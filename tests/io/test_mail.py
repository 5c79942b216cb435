import email
import email.policy
import gzip
import subprocess
import sys
from email.message import EmailMessage
from email.mime.text import MIMEText

import polars as pl
import pytest

import widemargin
from widemargin import InputError
from widemargin.io.mail.message import parse_message
from widemargin.io.mail.row import message_as_row
from widemargin.io.options import ColumnRoles
from widemargin.io.reader import read_training

WORDS = {"spam": "Win free cash now, prize", "ham": "See you at the meeting, room"}


def message(subject, body, **options):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "sender@example.com", subject
    mail.set_content(body, **options)
    return mail.as_bytes()


def mbox(messages):
    return b"".join(b"From - Mon Jan  1 00:00:00 2024\n" + raw + b"\n" for raw in messages)


def samples(label):
    return [message(f"Number {k}", f"{WORDS[label]} {k}") for k in range(6)]


@pytest.fixture
def folders(tmp_path):
    for label in WORDS:
        (folder := tmp_path / "mail" / label / "cur").mkdir(parents=True)
        (folder.parent / "dovecot-uidlist").write_bytes(b"3 V1")
        (folder / ".DS_Store").write_bytes(b"\0\1")
        for k, raw in enumerate(samples(label)):
            (folder / f"{k}.eml").write_bytes(raw)
    return tmp_path / "mail"


def test_folders_and_mboxes_read_alike(folders, tmp_path):
    (boxes := tmp_path / "boxes").mkdir()
    (boxes / "ham.mbox").write_bytes(mbox(samples("ham")).replace(b"\n", b"\r\n"))
    (boxes / "spam.mbox.gz").write_bytes(gzip.compress(mbox(samples("spam"))))
    _, expected = read_training(folders)
    assert expected.inputs.row(0) == ("sender@example.com", "Number 0", f"{WORDS['ham']} 0")
    assert expected.labels.to_list() == ["ham"] * 6 + ["spam"] * 6
    for source in (
        boxes,
        sorted(boxes.iterdir()),
        folders / "*" / "cur",
        folders / "*" / "cur" / "*.eml",
    ):
        _, batch = read_training(source)
        assert batch.inputs.equals(expected.inputs)
        assert batch.labels.equals(expected.labels)


@pytest.mark.parametrize(
    ("raw", "subject", "body"),
    [
        (message("Café", "£5 für", charset="latin-1", cte="quoted-printable"), "Café", "£5 für"),
        (message("发票", "代开各种发票", charset="gb2312", cte="base64"), "发票", "代开各种发票"),
        (message("a", "こんにちは世界", charset="iso-2022-jp"), "a", "こんにちは世界"),
        ("Subject: né\n\nundeclared né".encode(), "né", "undeclared né"),
        (
            b"From: <a@@b;:\nSubject: =?x?q?hi?=\nContent-Type: text/plain; charset=x\n\nok",
            "hi",
            "ok",
        ),
        (
            message(
                "a", "<style>p{}</style><p>V<b>ia</b> &amp;<a href='x.test'>go", subtype="html"
            ),
            "a",
            "Via & x.test go",
        ),
        (b"Subject: a\nContent-Type: multipart/mixed; boundary=x\n\nbuy now", "a", "buy now"),
        (b"Subject: a\nContent-Type: text/plain; name=m.txt\n\nbuy", "a", "buy\nm.txt"),
        (message("a", "<![ endif]>buy <![foo x]>now", subtype="html"), "a", "buy now"),
        ("Subject: né\n\nbuy".encode("utf-16"), "né", "buy"),
        ("Subject: né\n\nbuy".encode("utf-8-sig"), "né", "buy"),
        (b"Subject: a\n\n\x1b[31m failed \x1b[0m", "a", "failed"),
        (b"Note: only a text\nwith two lines", None, "Note: only a text\nwith two lines"),
    ],
)
def test_a_message_as_it_is_really_sent(tmp_path, raw, subject, body):
    (tmp_path / "ham").mkdir()
    (tmp_path / "ham" / "1").write_bytes(raw)
    assert read_training(tmp_path)[1].inputs.row(0)[1:] == (subject, body)


def test_plain_text_wins_and_attachments_give_their_names(tmp_path):
    mail = EmailMessage()
    mail["Subject"] = "Bill"
    mail.set_content("plain")
    mail.add_alternative("<p>rich</p>", subtype="html")
    mail.add_attachment(b"\0\1", "application", "zip", filename="bill.zip")
    (tmp_path / "1").write_bytes(mail.as_bytes())
    assert read_training(tmp_path)[1].inputs["body"][0] == "plain\nbill.zip"


def text(subtype, content):
    return f"Content-Type: text/{subtype}\n\n{content}"


def multipart(subtype, *parts):
    boundary = f"{subtype}{sum(map(len, parts))}"
    content = "".join(f"--{boundary}\n{part}\n" for part in parts)
    return f"Content-Type: multipart/{subtype}; boundary={boundary}\n\n{content}--{boundary}--"


PLAIN, HTML = text("plain", "plain"), text("html", "<p>rich")


@pytest.mark.parametrize(
    ("parts", "body"),
    [
        (multipart("mixed", PLAIN, HTML), "plain\nrich"),
        (multipart("related", HTML, PLAIN), "rich\nplain"),
        (multipart("mixed", text("html", "a<!--"), HTML), "a\nrich"),
        (multipart("alternative", HTML, PLAIN), "plain"),
        (multipart("alternative", text("plain", " "), HTML), "rich"),
        (multipart("alternative", PLAIN, multipart("mixed", HTML, HTML)), "plain"),
        (multipart("mixed", multipart("alternative", PLAIN, HTML), HTML), "plain\nrich"),
        (multipart("mixed", multipart("alternative", HTML), PLAIN), "rich\nplain"),
        (multipart("mixed", PLAIN, f"Content-Type: message/rfc822\n\n{HTML}"), "plain\nrich"),
        (multipart("mixed", PLAIN, f"Content-Disposition: attachment\n{HTML}"), "plain"),
    ],
)
def test_the_body_has_every_inline_part_but_only_one_of_alternatives(parts, body):
    assert parse_message(f"Subject: a\n{parts}".encode(), "mail", None)[1] == body


def test_parts_that_are_nested_too_deeply_are_refused():
    content = "Subject: a\n" + "Content-Type: message/rfc822\n\n" * 5000
    with pytest.raises(InputError, match="nested too deeply"):
        parse_message(content.encode(), "mail", None)


@pytest.mark.parametrize("content", ["Hi, you\nWin, now\n", "a,b,c,d\n", "spam\tWin now\n"])
def test_a_model_of_mail_says_that_lines_of_text_are_not_mail(folders, write, content):
    with pytest.raises(InputError, match="is not mail, but the model was trained on mail"):
        widemargin.train(folders).predict(write(content.encode()))


def test_a_table_with_the_names_of_a_messages_texts_can_stand_for_mail(folders, write):
    table = write(f"Sender,Subject,Body\na@b.c,Hello,{WORDS['spam'].replace(',', '')}\n".encode())
    assert widemargin.train(folders).predict(table).tolist() == ["spam"]


def test_a_model_of_a_folder_of_texts_takes_a_text_on_each_line(tmp_path, write):
    for label, words in WORDS.items():
        (folder := tmp_path / "texts" / label).mkdir(parents=True)
        for k in range(6):
            (folder / f"{k}.txt").write_text(f"{words} {k}")
    model = widemargin.train(tmp_path / "texts")
    assert model.predict(write("\n".join(WORDS.values()).encode())).tolist() == list(WORDS)
    assert model.predict_one("Note: win free cash") == "spam"


@pytest.mark.parametrize("header", ["", "label\ttext\n", "label\tmessage\n", "label\tBody\n"])
def test_a_model_of_a_table_takes_mail_only_by_the_names_of_its_texts(folders, write, header):
    rows = "".join(f"{label}\t{WORDS[label]} {k}\n" for label in WORDS for k in range(9))
    model = widemargin.train(write((header + rows).encode()), 1)
    if "Body" in header:
        assert model.evaluate(folders).accuracy == 1
        return
    for source in folders, write(mbox(samples("ham")), "inbox"):
        with pytest.raises(InputError, match=r"read as mail.*one text on each line"):
            model.predict(source)


@pytest.mark.parametrize("policy", [email.policy.compat32, email.policy.default])
@pytest.mark.parametrize(
    "raw",
    [
        message("Café " * 30, "<p>Win £5", subtype="html", charset="latin-1", cte="base64"),
        "Subject: Приз\nContent-Type: text/plain; charset=utf-8\n\nWin Приз".encode(),
        "Subject: Приз\nContent-Type: text/plain; charset=koi8-r\n\nWin Приз".encode("koi8-r"),
        f"From: <a@@b;:\nSubject: {'x' * 99}\n{multipart('mixed', PLAIN, HTML)}".encode(),
        mbox([b"Subject: a\r\n\r\nWin"]),
        MIMEText("Win £5").as_bytes(),
        b"Win free cash",
    ],
    ids=["encoded", "utf-8", "legacy", "mixed", "mbox", "no subject", "no headers"],
)
def test_one_message_in_any_form_has_the_texts_that_its_file_has(tmp_path, raw, policy):
    (tmp_path / "1.eml").write_bytes(raw)
    expected = read_training(tmp_path / "1.eml")[1].inputs.row(0, named=True)
    string = raw.decode(errors="surrogateescape")
    parsed = email.message_from_bytes(raw, policy=policy)
    for row in raw, string, parsed, email.message_from_string(string, policy=policy):
        texts = message_as_row(row)
        assert {name: cell and cell.strip() for name, cell in texts.items()} == expected


def test_a_message_that_python_built_keeps_its_texts():
    built = email.message.EmailMessage()
    built["Subject"] = "Café " * 30 + "Приз"
    built.set_content("Win £5")
    texts = message_as_row(built)
    assert (texts["subject"], texts["body"].strip()) == (built["Subject"], "Win £5")


def test_predict_one_takes_a_message_without_calling_polars(folders, write, monkeypatch):
    model = widemargin.train(folders)
    raw = message("Hello", "<b>free</b> cash", subtype="html", cte="base64")
    (expected,) = model.predict_proba(write(raw, "one.eml"))
    for constructor in pl.Series, pl.DataFrame:
        monkeypatch.setattr(constructor, "__init__", None)
    for row in raw, raw.decode(), email.message_from_bytes(raw):
        assert list(model.predict_proba_one(row).values()) == pytest.approx(expected, abs=1e-6)
    assert model.predict_one({"sender": None, "subject": None, "body": "free cash"}) == "spam"
    assert model.predict_one(b"") == model.predict_one("")
    with pytest.raises(InputError, match="an mbox of several messages"):
        model.predict_one(mbox([raw, raw]))


@pytest.fixture
def saved(folders, tmp_path):
    widemargin.save(widemargin.train(folders), tmp_path / "filter.wm")
    return tmp_path / "filter.wm"


def test_learn_refuses_an_unknown_name_before_it_learns_anything(saved, folders, write):
    before = saved.read_bytes()
    (folders / "trash.mbox").write_bytes(mbox(samples("spam")))
    one = write(samples("spam")[0], "one.eml")
    junk = write(mbox(samples("spam")), "Junk.mbox")
    for source, name in (junk, "Junk"), (one, one.parent.name), (folders, "trash"):
        with pytest.raises(InputError, match=rf"map_label=\{{'{name}': 'LABEL'\}}"):
            widemargin.learn(saved, source)
    assert saved.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "options", "new_classes"),
    [
        ("Spam", {}, []),
        ("Junk", {"map_label": {"junk": "spam"}}, []),
        ("Junk", {"label": "spam"}, []),
        ("Junk", {"map_label": {"Junk": "Junk"}}, ["Junk"]),
        ("Junk", {"map_label": {"Junk": "scam"}}, ["scam"]),
        ("Junk", {"label": "scam", "map_label": {"scam": "scam"}}, ["scam"]),
    ],
)
def test_learn_adds_a_class_only_if_it_is_told_to(saved, write, name, options, new_classes):
    assert widemargin.learn(saved, write(mbox(samples("spam")), name), **options).rows == 6
    assert set(widemargin.load(saved).classes_) == {*WORDS, *new_classes}


def test_with_predictions_wanted_mail_of_an_unknown_name_is_only_predicted(saved, folders, caplog):
    (folders / "inbox.mbox").write_bytes(mbox(samples("spam")))
    predictions = []
    assert widemargin.learn(saved, folders, on_predictions=predictions.extend).rows == 12
    assert predictions == ["ham"] * 6 + ["spam"] * 12
    assert widemargin.load(saved).classes_.tolist() == ["ham", "spam"]
    assert "no label 'inbox'" in caplog.text


def test_names_start_a_model_and_a_header_adds_classes_to_one(folders, write, tmp_path):
    widemargin.learn(tmp_path / "names.wm", folders)
    assert widemargin.load(tmp_path / "names.wm").classes_.tolist() == ["ham", "spam"]
    for label in WORDS:
        box = write(mbox([f"X-Folder: {label}\n".encode() + samples(label)[0]]), "inbox")
        widemargin.learn(tmp_path / "header.wm", box, "X-Folder")
    assert widemargin.load(tmp_path / "header.wm").classes_.tolist() == ["ham", "spam"]


def test_evaluate_refuses_an_unknown_name(saved, write):
    with pytest.raises(InputError, match="never saw: 'inbox'"):
        widemargin.load(saved).evaluate(write(mbox(samples("ham")), "inbox.mbox"))


def test_a_piped_message_has_no_label_until_it_is_given_one(saved):
    def report(*options):
        program = "from widemargin.cli.main import main; main()"
        command = [sys.executable, "-c", program, "learn", saved, "-", *options]
        return subprocess.run(command, input=samples("spam")[0], capture_output=True, check=False)

    assert b"--label LABEL" in report().stderr
    assert report("--label", "spam").returncode == 0
    model = widemargin.load(saved)
    assert (model.training.rows, model.classes_.tolist()) == (13, ["ham", "spam"])


def test_a_maildirs_own_folders_are_classes(folders):
    (folders / "spam").rename(folders / "ham" / ".Junk")
    assert read_training(folders / "ham")[1].labels.to_list() == ["Junk"] * 6 + ["ham"] * 6


def test_a_header_can_be_the_target(write):
    box = mbox(f"X-Folder: {label}\n".encode() + samples(label)[0] for label in WORDS)
    assert read_training(write(box), ColumnRoles("x-folder"))[1].labels.to_list() == list(WORDS)


def test_a_filter_names_the_messages_that_it_sorts(folders, write):
    model = widemargin.train(folders)
    assert model.evaluate(folders).accuracy == 1
    inbox = write(mbox([samples("spam")[0], samples("ham")[0]]), "inbox")
    (table,) = model.predict_tables(inbox)
    assert table.select("prediction", "message").rows() == [
        ("spam", f"{inbox}:1"),
        ("ham", f"{inbox}:2"),
    ]
    assert model.predict(write(message("Hello", "free cash prize"), "one.eml")).tolist() == ["spam"]


def test_a_body_line_that_begins_with_from_starts_no_message(write, monkeypatch):
    monkeypatch.setattr("widemargin.io.stream.CHUNK_BYTES", 50)
    body = "Hello\n\nFrom here on\nNote: at 10:30\nFrom me"
    _, batch = read_training(write(mbox([f"Subject: a\n\n{body}\n".encode()] * 3)))
    assert batch.inputs["body"].to_list() == [body] * 3


@pytest.mark.parametrize(
    ("charset", "encoding", "text"),
    [
        ("iso-8859-1", "cp1252", "it’s £5"),
        ("koi8-r", "koi8-r", "Приз"),
        ("koi8-r", "utf-8", "Приз"),
    ],
)
def test_a_subject_and_a_body_may_be_raw_bytes(charset, encoding, text):
    content = f"Subject: {text}\nContent-Type: text/plain; charset={charset}\n\n{text}"
    headers, body = parse_message(content.encode(encoding), "mail", None)
    assert (headers["subject"], body) == (text, text)


def test_a_text_with_a_byte_order_mark_is_decoded_once():
    assert parse_message("Win £5".encode("utf-16"), "mail", "utf-16")[1] == "Win £5"


@pytest.mark.parametrize("end", ["", "<a " * 50_000, "<!-- " * 50_000], ids=["none", "tag", "note"])
def test_markup_that_never_ends_is_left_out(end):
    content = f"Subject: a\nContent-Type: text/html{'; a=b' * 10**5}\n\n<p>Win at AT&T{end}"
    assert parse_message(content.encode(), "mail", None)[1] == "Win at AT&T"


def test_a_malformed_file_name_does_not_cost_the_body(tmp_path):
    """Older versions of Python raise an error for this name, and newer ones make one of it."""
    (tmp_path / "ham").mkdir()
    raw = b"Subject: a\nContent-Type: text/plain; name*0*=utf-8''a; name*=b\n\nbuy"
    (tmp_path / "ham" / "1").write_bytes(raw)
    assert read_training(tmp_path)[1].inputs.row(0)[2] in ("buy", "buy\na")
