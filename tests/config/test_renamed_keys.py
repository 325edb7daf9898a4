from firenet_tf.config.renamed_keys import rename_keys

OLD_CONFIG = {
    "augment": {"paste": 0.1, "group_weights": {"paste": 2, "vectors": 3}},
    "model.instances": {"anchor_px": 16, "width": 8},
    "protocol": {"group": "forest", "labelled": 10},
    "loss.presence": 0.2,
    "search": {"loss.per_picture": {"low": 0, "high": 1}, "vectors": [1, 2]},
}
NEW_CONFIG = {
    "augment": {"copy_paste": 0.1, "group_weights": {"paste": 2, "vectors": 3}},
    "model.instances": {"anchor_size": 16, "width": 8},
    "subset": {"group": "forest", "labeled_count": 10},
    "loss.image_level_weight": 0.2,
    "search": {"loss.per_image_dice_fraction": {"low": 0, "high": 1}, "max_feature_vectors": [1, 2]},
}


def test_rename_keys_renames_nested_dotted_and_search_keys_but_not_dataset_groups():
    assert rename_keys(OLD_CONFIG) == NEW_CONFIG


def test_rename_keys_is_idempotent():
    assert rename_keys(NEW_CONFIG) == NEW_CONFIG
