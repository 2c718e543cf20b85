format: 1
name: trial
columns:
  x: {type: number, range: [0, 10]}
  y: {type: number, range: [0, 10]}
  time: {type: time, max: 10}
  status: {type: event, censored: 0, event: 1}
federation:
  id: 5ef58e2045427be6cce1b2c338f6ab4f
  parties:
  - name: a
    role: site
    signing_key: 0cbca43c8d4f7a9fb2d5f31a4ca29da2dfc714e234a402aecae13ae8955b506b
    sealing_key: 5f6a6a95f837c7375db9b4036ceb9526a35f03608031b4963e9d3a0b17370c0d
    masking_key: bbe6911c3bd32a0d98d6d43df8f2fd97a33c87d8f227f587f5ada81decf7162d
  - name: b
    role: site
    signing_key: 28abf157e0bc4e853014f27967c3a3e19cfbb852cf30ba793bad02f046317536
    sealing_key: b8bcd8a11070efa387b04bbca70ca2504ae413baa31557f51cb414c9e4be8d1a
    masking_key: 5eb2cf5602af045d12cd3243f7064c4f9b81cb9d345a5b6478b83e691a337e5a
  - name: c
    role: site
    signing_key: 677d2f91f7333576f1d97f2644a7cd23a1fd8a3182711572b480026875ebddd7
    sealing_key: b45e69629852dacc6585b4c32f59843445de9cde60b1857279b8efb00cc0df6b
    masking_key: 1198d1deab120b40c690fc360b95957ac17fae613bc8530b34f42ea89a682635
  - name: h1
    role: keyholder
    signing_key: f3de5a58e01fad4a9fa3e56a600b0a4303564e3509e8a051b4f008660d91f539
    sealing_key: b0387926829e1f72c4c254fcc7fa42b6061ea35f66ae397fd68ced206c823b65
    masking_key: 6e5ac50f29f06fc7e4d579666e5c74ecd3878c1b97a672f92b839c7c7afe7200
  - name: h2
    role: keyholder
    signing_key: 533709ba76a1bc3df49913370a98cdca4fdbbb404fec3c483f09f96086e2ba16
    sealing_key: 8a0145346aae1e19601dfe76b058cdc9ef8cb9f7c1137a607705acd0db04e566
    masking_key: acdd4d93ab6c00112ab81814a767401ff7f1c04f6caf2638dd599d20fa0d3401
  - name: h3
    role: keyholder
    signing_key: a0f25e50c0eae77ee55c16db80917fc15dd8d2f97603ef18af5f09b26a4cb8c6
    sealing_key: ca95d44516900675cfbdac7b0833efac2f9acfede162114d1677b6cd4d5fcb16
    masking_key: e07c20bc324bd468c6451767a7ac4d419fbf510c23bebdeaf275b2f13020dc39
  - name: hub
    role: aggregator
    signing_key: c53ee99a4b52be4a9a9c123b2044f0e84aba87c09d30361930e0baf8cbe31db8
    sealing_key: 908e9becce55cbdb0d891455b8a8c8db41ba43c4892f86d8ae5c67d9e553357d
    masking_key: 45116a962613fb8d5c6328e91e8b19b8b90c83a3461399faceaf01dff3314e7b
  - name: ann
    role: analyst
    signing_key: 664de96a98d970987e53ab722d0e4625a1441c74e70522a64fc351ee079d72c1
    sealing_key: 8629232b13198154a575008da23798b7e1ee86afd0256123f30132492e56c015
    masking_key: 7f0a3371a6ab4c2d9ed5d30ed43c3f98339cbfec7018f80a96aaa8a84b47ef2f
  - name: bob
    role: analyst
    signing_key: a556c66a6135c29caa3f63c6fba8832db4633170627114891f87a2b941516e21
    sealing_key: 0399c3f37e331a1dcc013bd60a8c50ff0aa8abbc54aba7373ffadc0abd090155
    masking_key: 0dcc54cbd3ce046e425f52ae5313757fedb6b53d341a4c4e60f6bcd61ccd5d74
  threshold: 2
  revision: 1
  key_epoch: 1
  selector: h1
  closed: false
