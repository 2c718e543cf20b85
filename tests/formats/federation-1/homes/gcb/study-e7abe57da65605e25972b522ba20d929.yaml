# What gcb approved. An edit voids it.
format: 1
invitation:
  format: 1
  study: |
    format: 1
    name: dlbcl
    columns:
      time: {type: time, max: 25.0, resolution: 0.1}
      status: {type: event, censored: 0, event: 1}
      GCB_sig: {type: number, range: [-3.0, 3.0]}
      LN_sig: {type: number, range: [-3.0, 3.0]}
      Prolif_sig: {type: number, range: [-3.0, 3.0]}
      BMP6: {type: number, range: [-3.0, 3.0]}
      MHC2_sig: {type: number, range: [-3.0, 3.0]}
      IPI: {type: category, levels: [Low, Medium, High]}
    federation:
      id: e7abe57da65605e25972b522ba20d929
      parties:
      - name: abc
        role: site
        signing_key: a56d0104a04e998e6c1c9c43a51295f1e6569500086bb6d3b52cbc76e9449f1f
        sealing_key: 0a79ee1710c6f86c21aa5283578bbaf758fecfb8000b7e8f354e7eef69690551
        masking_key: a52798743c77063aaa546b1ae50dd21426d806d2415372a5fc5722e988113671
      - name: aggregator
        role: aggregator
        signing_key: bf2d2c3b73dc298a07b7cbab438107e4bea4bbd40c8e2fc7157f3b57d9c333e8
        sealing_key: b7ad21e25ebd9bdfec3c8d3b59be7c40ce2c16eb80deb03bf1466d1ac6740f51
        masking_key: 6d4c1fd4ef0b514f6e953735092d51207d9af418ad3db1c3dc6684619de81813
      - name: analyst
        role: analyst
        signing_key: e3c3d4225367ee718f096bb54b7d1594864f26d3c77c11fa394280c69d357a47
        sealing_key: fd417aa0fe80756251a98d2b9d66e12cdb1308cb3a233a05c33ce5930180545b
        masking_key: 7d7846a204156f886fb32ef3011729c536334f80ac077b443461ecd1f77f0914
      - name: gcb
        role: site
        signing_key: c18949ec69f232ddc4972f06479706f24666a20a3377261c3a5cfd6a76ca8d70
        sealing_key: 4b0a7bd0fdacc82e8b68751ed7ac3c952c3939d6b2d559caa07e8123315b3b63
        masking_key: 9c050aa989462d2fbaca8eef3a25278be21b808e9463814e44320070b420532d
      - name: keyholder-1
        role: keyholder
        signing_key: 7f29c46fae2b5016c698f5ee09a933137a889525a51d5fb9858a201270c53bbe
        sealing_key: a6dc0509289b75819708aae747a109a1870a5c791f0ffba3da51a67476008059
        masking_key: f023003845836bbd8ac1bea4324f85091d704125c7c5d4d7be7e7303e6ede646
      - name: keyholder-2
        role: keyholder
        signing_key: e48110bcc9c6a3dba02a83f623cc6e7ebef73f4911ccafe5a52448885fd66ce4
        sealing_key: 4059301d625e9d245ed86d9a69a3f23d8b4f05eb12a90a98a408a907a9bf4478
        masking_key: c7dec4ae92c3c1978d0a147225c083e1fa4a35782dcdff095bf168f6659ec03c
      - name: type-iii
        role: site
        signing_key: efdc6b7ee7222e3f76b8e2876e86edc661c46c70163d93d334a2b78aa182967e
        sealing_key: 3cca21325026f90c707e5b48ff930afe34fa034543619049c2ee2ea1362c2104
        masking_key: 09d341628420822cc6897bd8da97137770e70a1a52eb98e5cdb51d1313eff61d
      threshold: 2
      revision: 1
      key_epoch: 1
      selector: null
      closed: false
  broker: 'localhost:5671'
  authority: |
    -----BEGIN CERTIFICATE-----
    MIIBojCCAUmgAwIBAgIUJQB2wPy1Wi/JS8+rAQ8tAo8Pa3owCgYIKoZIzj0EAwIw
    LTErMCkGA1UEAwwiQ294dmVpbCBhdXRob3JpdHkgNWYwOGIwYmNhN2U0NDJiYjAg
    Fw0yNjEyMjUwOTQ4MThaGA8yMDU2MTIxNzEwNDgxOFowLTErMCkGA1UEAwwiQ294
    dmVpbCBhdXRob3JpdHkgNWYwOGIwYmNhN2U0NDJiYjBZMBMGByqGSM49AgEGCCqG
    SM49AwEHA0IABOws6C60zrnRgE9TaybgXLe8HJHbgo4afy/XpXw+5HGWIRe5fZxT
    FFainRaRyDcTY6+a7q9OzxoZboxdK8WxAlqjRTBDMBIGA1UdEwEB/wQIMAYBAf8C
    AQAwDgYDVR0PAQH/BAQDAgEGMB0GA1UdDgQWBBRfCLC8p+RCu7oySdAiIOMeT5R/
    UDAKBggqhkjOPQQDAgNHADBEAiA5C5R+wMfZG5OvSoQu+DNhJ4z04RvgmuD+MgF7
    q6KwogIgVenkbQp3Fc+nCNcjsO++lObbkoom7ab2WMg0uEnWDoA=
    -----END CERTIFICATE-----
  certificate: |
    -----BEGIN CERTIFICATE-----
    MIIB0zCCAXmgAwIBAgIUaDX8GN7vfQ0Vo5fxBb3M0/yNKN0wCgYIKoZIzj0EAwIw
    LTErMCkGA1UEAwwiQ294dmVpbCBhdXRob3JpdHkgNWYwOGIwYmNhN2U0NDJiYjAe
    Fw0yNjEyMjUwOTQ4MThaFw0yNzEyMjUxMDQ4MThaMC8xLTArBgNVBAMMJGdjYi44
    NGE1OTQ2MTA4MDBiN2Y0NTllYjkwYTA0MDUxZmFiODBZMBMGByqGSM49AgEGCCqG
    SM49AwEHA0IABH8xAvQdQ23AsnFjkrlY5iHpPtY3AIYYVvf7fbt9Avz5+wmzQkDG
    kMPWh/LHttjGykv09LtjOt6DGxhR//B9AZWjdTBzMAwGA1UdEwEB/wQCMAAwDgYD
    VR0PAQH/BAQDAgeAMB0GA1UdDgQWBBSzWMwlo+svHei5UiMdZsh1su4EJzAfBgNV
    HSMEGDAWgBRfCLC8p+RCu7oySdAiIOMeT5R/UDATBgNVHSUEDDAKBggrBgEFBQcD
    AjAKBggqhkjOPQQDAgNIADBFAiAKAwcxVDlnGrERaCO+SYbJCZ9EPf/fn7r3sTtv
    cNV2AAIhAKFH8PSbiTPVp5tQfAEDYleJu6ICFxv+E6GWoqLF2Sfi
    -----END CERTIFICATE-----
left: false
approval: '0e53d2472b6575279addd21690e9de954b9da6ff1ee391761de18a436ee656b1f448b2ad4c3a023363a3fa721aaa6be22caf7cc6e506760284a049ec69ec590f'
