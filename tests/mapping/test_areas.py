import json
import zipfile

import pytest

from firenet_tf import InputError
from firenet_tf.mapping.areas import read_polygons, read_search_area

SQUARE = [[7, 46], [7.1, 46], [7.1, 46.1], [7, 46.1], [7, 46]]
POLYGON = {"type": "Polygon", "coordinates": [SQUARE]}
KML = """<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://earth.google.com/kml/2.1"><Document><Folder>
<Placemark><name>Start</name><Point><coordinates>7,46</coordinates></Point></Placemark>
<Placemark><name>Forêt</name><MultiGeometry><Polygon>
<outerBoundaryIs><LinearRing><coordinates>7,46,0 7.1, 46,0
7.1,46.1,0 7,46.1,0 7,46,0</coordinates></LinearRing></outerBoundaryIs>
<innerBoundaryIs><LinearRing><coordinates>7.01,46.01 7.06,46.01 7.06,46.06 7.01,46.06</coordinates></LinearRing>
</innerBoundaryIs></Polygon></MultiGeometry></Placemark></Folder></Document></kml>"""


def build_feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("content", "expected_name"),
    [
        (POLYGON, None),
        ({"type": "LineString", "coordinates": SQUARE}, None),
        (build_feature({"type": "MultiPolygon", "coordinates": [[[[*xy, 9] for xy in SQUARE]]]}, name="A"), "A"),
        ({"type": "FeatureCollection", "features": [build_feature(None), build_feature(POLYGON, title="B")]}, "B"),
    ],
)
def test_read_polygons_reads_geojson(tmp_path, content, expected_name, encoding):
    (tmp_path / "area.json").write_text(json.dumps(content), encoding)
    ((name, polygon),) = read_polygons(tmp_path / "area.json")
    assert name == expected_name
    assert polygon.area == pytest.approx(0.01)


@pytest.mark.parametrize("file_name", ["area.kml", "area.kmz"])
def test_read_polygons_reads_kml_with_holes(tmp_path, file_name):
    (tmp_path / "area.kml").write_text(KML, "utf-8")
    with zipfile.ZipFile(tmp_path / "area.kmz", "w") as archive:
        archive.writestr("doc.kml", KML)
    ((name, polygon),) = read_polygons(tmp_path / file_name)
    assert name == "Forêt"
    assert polygon.area == pytest.approx(0.0075)


@pytest.mark.parametrize(
    ("ring", "expected_area"),
    [([[0, 0], [1, 1], [1, 0], [0, 1]], 0.5), ([[179.5, 0], [-179.5, 0], [-179.5, 1], [179.5, 1]], 1)],
    ids=["self-intersecting", "across the antimeridian"],
)
def test_read_search_area_repairs_rings(tmp_path, ring, expected_area):
    (tmp_path / "area.json").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert read_search_area(tmp_path / "area.json").area == pytest.approx(expected_area)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot read"),
        ("[1]", "cannot read"),
        ('{"type": "polygon"}', "not a GeoJSON type"),
        (KML[:300], "cannot read"),
        ('<!DOCTYPE kml [<!ENTITY a "b">]><kml>&a;</kml>', "cannot read"),
        ('{"type": "Point", "coordinates": [7, 46]}', "no polygon"),
        ('{"type": "Polygon", "coordinates": [[[5e5, 5e6], [6e5, 5e6], [5e5, 6e6]]]}', "WGS 84"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, NaN], [1, 0]]]}', "WGS 84"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [40, 0], [0, 40]]]}', "span more than"),
    ],
)
def test_read_search_area_rejects_invalid_files(tmp_path, text, message):
    (tmp_path / "area").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_search_area(tmp_path / "area")


@pytest.mark.parametrize("geometry_type", ["LineString", "Polygon"])
def test_read_search_area_accepts_an_unclosed_boundary_with_elevations_and_times(tmp_path, geometry_type):
    positions = [[lon, lat, 400, 0] for lon, lat in [(7, 46), (7.1, 46), (7.1, 46.1), (7, 46.1), (7, 46.0001)]]
    geometry = {"type": geometry_type, "coordinates": positions if geometry_type == "LineString" else [positions]}
    (tmp_path / "area.geojson").write_text(json.dumps(geometry))
    assert read_search_area(tmp_path / "area.geojson").area == pytest.approx(0.01)
