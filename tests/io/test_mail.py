import gzip
from email.message import EmailMessage

import pytest

import widemargin
from widemargin.io.mail.message import parse_message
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
