from pathlib import Path

import pytest

from resight.pipeline_lib.errors import UserError
from resight.pipeline_lib.evaluate.dataset import DataSet, topics_of_classes
from resight.pipeline_lib.evaluate.rankings_file import read_rankings

IMAGES = ("mug/a.jpg", "mug/b.jpg", "vase/a.jpg", "vase/c.jpg")
TOPICS = topics_of_classes({"mug": IMAGES[:2], "vase": IMAGES[2:]}, counts_itself=False)
DATASET = DataSet(Path("/set"), IMAGES, TOPICS[1::2], withheld=frozenset({"spare.jpg"}))


def read(folder, name, text, distractors=()):
    (folder / name).write_text(text)
    return read_rankings(folder / name, DATASET, distractors)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "b mug/a c\nc vase/a.jpg\n"),
        ("r.dat", "b.jpg 0 mug/a.jpg 1 c.jpg\nc.jpg 0 vase/a.jpg\n"),
        ("r.txt", "0 D:\\copy\\mug\\a.jpg spare.jpg c\n1 /elsewhere/vase/a.jpg\n"),
        ("r.csv", "query,image\nb,mug/a\nc,vase/a\nb,c\n"),
        ("r.csv", "My run\n\nQuery; Image; Score\nb;mug/a;0,5\nb;c;0,25\n;;\nc;vase/a;1\n"),
        ("r.tsv", "rank\tquery\tpath\tscore\n10\tb\tc\t7\n9\tb\tmug/a\t3\n1\tc\tvase/a\t1\n"),
        (
            "r.jsonl",
            '{"query": 0, "rank": 1, "path": "/set/mug/a.jpg", "score": 0.9, "box": null}\n'
            '{"query": 0, "rank": 2, "path": "/set/vase/c.jpg", "score": 0.8, "box": null}\n'
            '{"query": 1, "rank": 1, "path": "/set/vase/a.jpg", "score": 0.7, "box": null}\n',
        ),
    ],
)
def test_every_form_gives_the_same_rankings(tmp_path, name, text):
    found = read(tmp_path, name, text)
    assert [ranking.images.tolist() for ranking in found.rankings] == [[0, 3], [2]]
    assert not found.notes


def test_scores_boxes_and_distractors_are_kept(tmp_path):
    text = "query,image,score,x1,y1,x2,y2\nb,x.jpg,0.9,,,,\nb,c,0.5,1,2,3,4\n"
    ranking = read(tmp_path, "r.csv", text, ["/more/x.jpg"]).rankings[0]
    assert (ranking.images.tolist(), ranking.scores.tolist()) == ([4, 3], [0.9, 0.5])
    assert ranking.boxes == [None, (1, 2, 3, 4)]


def test_a_repeated_hit_counts_once_and_an_absent_query_is_named(tmp_path):
    found = read(tmp_path, "r.txt", "b mug/a mug/a.jpg c\n")
    assert [ranking.images.tolist() for ranking in found.rankings] == [[0, 3], []]
    assert "vase/c.jpg" in found.notes[0]
    assert "repeats 1" in found.notes[1]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.txt", "b c\nc nowhere.jpg\n", "Line 2 .* nowhere.jpg, which is not in the data set"),
        ("r.txt", "b a.jpg\n", "as several images are; add its folder"),
        ("r.txt", "1 c\n2 b\n", r"does not \(2\).* from 0 to 1"),
        ("r.txt", "\n", "holds no hits"),
        ("r.csv", "b,c\n", "no header"),
        ("r.csv", "query,image,score\nb,c,0.1\nb,mug/a,0.2\n", "as distances do"),
        ("r.csv", "query,image,score\nb,c,high\n", "Line 2 .* score 'high'"),
        ("r.csv", "query,image,score\nb,c,0,5\n", "Line 2 .* more cells"),
        ("r.csv", "query;image;score;rank\nb;c;0,5;1.300\n", "line 2, .* both . and ,"),
        ("r.jsonl", "[1]\n", "Line 1 .* not a JSON object"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, text)
