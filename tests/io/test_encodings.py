import pytest

from widemargin import InputError
from widemargin.io.options import ColumnRoles, ReadOptions
from widemargin.io.reader import read_training

Y = ColumnRoles("y")


def table(cells, encoding):
    rows = (f"{k},{cells[k % len(cells)]},{k % 2}\n" for k in range(100))
    return ("n,x,y\n" + "".join(rows)).encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [
        ("cp1251", ["Привет как дела", "Выиграйте приз прямо сейчас"]),
        ("cp949", ["안녕하세요 오늘 날씨가 좋습니다", "무료 경품에 당첨되셨습니다"]),
        ("cp932", ["こんにちは今日はいい天気です", "無料で賞品が当たります"]),
        ("cp1250", ["Dzień dobry proszę o szybką odpowiedź", "Wygrałeś nagrodę zadzwoń już dziś"]),
        ("cp1253", ["Καλημέρα ο καιρός είναι καλός", "Κερδίστε δωρεάν δώρο τώρα"]),
        ("cp1254", ["Günaydın bugün hava çok güzel değil mi", "Şimdi ücretsiz ödül kazandınız"]),
        ("gb18030", ["你好今天天气很好我们去公园", "恭喜您获得免费大奖请联系😀 東"]),
        ("big5hkscs", ["你好今天天氣很好我們去公園", "恭喜您獲得免費大獎請聯繫"]),
        ("cp1252", ["café", "tea"]),
        ("cp1252", ["España", "Málaga"]),
        ("cp1252", ["Ærø", "Århus"]),
        ("cp1252", ["città", "però"]),
        ("cp1252", ["crème", "Málaga", "café", "naïve", "sí"]),
        ("cp1252", ["É", "Ö"]),
        ("cp1252", ["up to £5", "20 °C", "per m²", "it’s “ok” – yes…"]),
    ],
)
def test_an_encoding_is_detected_and_remembered(write, read_new, encoding, cells):
    schema, batch = read_training(write(table(cells, encoding)), Y)
    assert (schema.encoding, batch.inputs["x"][: len(cells)].to_list()) == (encoding, cells)
    for new_encoding in (encoding, "utf-8"):
        assert read_new(f"n,x\n1,{cells[0]}".encode(new_encoding), schema)[0] == [(1, cells[0])]


@pytest.mark.parametrize("encoding", ["gb18030", "big5hkscs"])
def test_two_characters_are_too_few_to_tell(write, encoding):
    path = write(table(["是", "否"], encoding))
    with pytest.raises(InputError, match=f"'是 否' in {encoding}.*encoding="):
        read_training(path, Y)
    assert read_training(path, Y, ReadOptions(encoding=encoding))[1].inputs["x"][0] == "是"


def test_a_bad_byte_in_utf8_is_refused_by_line(write):
    cells = [f"слово{chr(0x430 + k)}" for k in range(30)]
    with pytest.raises(InputError, match="line 102: the file is not valid utf-8"):
        read_training(write(table(cells, "utf-8") + b"1,\xe9,0\n"), Y)


def test_colour_codes_are_text(write):
    cell = "\x1b[1;31mfailed\x1b[0m again"
    assert read_training(write(table([cell], "ascii")), Y)[1].inputs["x"][0] == "failed again"
