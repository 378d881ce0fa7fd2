import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reid_toolkit.data.constraints import Constraints, find_contradiction, read_constraints, write_constraints
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import UserError

IMAGE_COUNT = 5
index_pairs = st.lists(st.tuples(*[st.integers(0, IMAGE_COUNT - 1)] * 2), max_size=4)
text_columns = st.lists(st.sampled_from(["", "", "", "x", "y"]), min_size=IMAGE_COUNT, max_size=IMAGE_COUNT)
ALL_LABELINGS = np.array(list(itertools.product(range(IMAGE_COUNT), repeat=IMAGE_COUNT)))


def find_valid_labelings(constraints, labelings=ALL_LABELINGS):
    same = labelings[:, constraints.must_link]
    different = labelings[:, constraints.cannot_link]
    return labelings[(same[..., 0] == same[..., 1]).all(1) & (different[..., 0] != different[..., 1]).all(1)]


@pytest.fixture
def samples(tmp_path):
    paths = [tmp_path / f"{name}.jpg" for name in "abcdef"]
    for path in [*paths, tmp_path / "outside.jpg"]:
        path.touch()
    return Samples.of(paths, identity=["ann", "", "", "", "", "bob"], tracklet=["", "t", "t", "", "", ""])


def read_text(tmp_path, samples, rows, header="path_a,path_b,relation"):
    (tmp_path / "constraints.csv").write_text("\n".join([header, *rows]))
    return read_constraints(tmp_path / "constraints.csv", samples)


@given(index_pairs, index_pairs, text_columns, text_columns)
def test_contradiction_is_found_exactly_when_no_labeling_exists(must_link, cannot_link, identities, tracklets):
    same = list(must_link)
    different = list(cannot_link)
    for first, second in itertools.combinations(range(IMAGE_COUNT), 2):
        if identities[first] and identities[second]:
            (same if identities[first] == identities[second] else different).append((first, second))
        if tracklets[first] and tracklets[first] == tracklets[second]:
            same.append((first, second))
    samples = Samples.of([""] * IMAGE_COUNT, identities, tracklet=tracklets)
    chain = find_contradiction(Constraints.from_pairs(must_link, cannot_link), samples)
    assert bool(chain) == (len(find_valid_labelings(Constraints.from_pairs(same, different))) == 0)
    if chain:
        assert {chain[0], chain[-1]} in map(set, different)
        assert all(set(pair) in map(set, same) for pair in itertools.pairwise(chain))


@given(index_pairs, index_pairs, st.permutations(range(IMAGE_COUNT)))
def test_select_keeps_what_follows_through_omitted_images(must_link, cannot_link, order):
    constraints = Constraints.from_pairs(must_link, cannot_link)
    indices = np.array(order[:3])
    expected = np.unique(find_valid_labelings(constraints)[:, indices], axis=0)
    if len(expected):
        candidates = np.unique(ALL_LABELINGS[:, :3], axis=0)
        assert np.array_equal(find_valid_labelings(constraints.select(indices, IMAGE_COUNT), candidates), expected)


def test_written_constraints_are_read_back(tmp_path, samples):
    write_constraints(tmp_path / "run.csv", Constraints.from_pairs([(3, 0)], [(4, 3), (1, 5)]), samples.image)
    constraints = read_constraints(tmp_path / "run.csv", samples)
    assert constraints.must_link.tolist() == [[3, 0]]
    assert constraints.cannot_link.tolist() == [[4, 3], [1, 5]]


def test_file_without_pairs_is_valid(tmp_path, samples):
    write_constraints(tmp_path / "run.csv", Constraints(), samples.image)
    assert len(read_constraints(tmp_path / "run.csv", samples)) == 0


def test_symbolic_links_and_images_outside_the_dataset_are_followed(tmp_path, samples):
    (tmp_path / "alias").symlink_to(tmp_path)
    constraints = read_text(tmp_path, samples, ["alias\\d.jpg,outside.jpg,Same", "outside.jpg,./e.jpg,DIFFERENT"])
    assert constraints.must_link.tolist() == []
    assert constraints.cannot_link.tolist() == [[3, 4]]


def test_contradiction_is_reported_with_its_chain(tmp_path, samples):
    with pytest.raises(UserError) as raised:
        read_text(tmp_path, samples, ["d.jpg,e.jpg,same", "a.jpg,b.jpg,same", "f.jpg,c.jpg,same"])
    assert str(raised.value).replace(f"{tmp_path}/", "").splitlines()[1:] == [
        "  different: a.jpg and f.jpg (labeled 'ann' and 'bob')",
        "  same: a.jpg and b.jpg (line 3)",
        "  same: b.jpg and c.jpg (one tracklet)",
        "  same: c.jpg and f.jpg (line 4)",
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg,b.jpg,diferent", "line 2: Unknown relation 'diferent'. Did you mean different"),
        ("a.jpg,,same", "line 2: the column 'path_b' is empty"),
        ("a.jpg,missing.jpg,same", "line 2: there is no image .*missing.jpg"),
        ("a.jpg,a.jpg,different", r"(?s)contradiction.*\(line 2\)"),
        ("a.jpg,outside.jpg,same", "No pair .* has both of its images in the dataset"),
    ],
)
def test_invalid_row_raises_one_clear_error(tmp_path, samples, row, message):
    with pytest.raises(UserError, match=message):
        read_text(tmp_path, samples, [row])
