# Your own captioned pictures, with no labels. docs/own-data.md in the cutline repository explains
# this recipe, and docs/params.md lists every key.

corpora:
  photos:
    source: input  # any format that `cutline ingest` reads
    fill_splits: true  # given splits are kept, and a missing val or test is cut from train
    val_share: 0.15
    test_share: 0.1
    filter: false  # true drops the captions that SigLIP finds at odds with their pictures

adapted:
  model:
    corpus: photos
    base: google/siglip2-base-patch16-224  # any SigLIP or CLIP, by its name or as ./FOLDER
    blocks: 0  # of each tower, to tune with LoRA as well; that wants a GPU

report:
  title: A model of your own pictures
