-- A small recording in format 1, as SQL.
PRAGMA application_id = 1280533360;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE about (key TEXT PRIMARY KEY ON CONFLICT REPLACE, value TEXT NOT NULL);
INSERT INTO "about" VALUES('software','"lesionscope 0.1.0"');
INSERT INTO "about" VALUES('rig','{"version":1,"simulated":true,"imaging":{"wavelengths_nm":[780.0,775.0],"min_snr_db":-5.0},"focusing":{"sound_speed_m_per_s":1500.0,"f_number":1.0,"apodisation":"tukey","time_zero_us":0.0},"timing":{"qswitch_delay_us":235.0,"rate_hz":20.0,"transfer_ms":3.0,"meter_ms":15.0,"burst_ms":30.0},"calibration":{"hifu_frequency_mhz":5.0,"focus_mm":[0.0,9.0],"pulse_energy_mj":[[690.0,10.0],[950.0,10.0]],"stage_direction":1},"limits":{"max_drive_vpp":0.5,"max_sonication_s":60.0,"max_plan_energy_j":1500.0,"max_pulse_energy_mj":20.0,"max_laser_on_s":3600.0,"arm_timeout_s":60.0},"laser":{"driver":"none"},"tuner":{"driver":"none"},"scanner":{"driver":"none"}}');
INSERT INTO "about" VALUES('clock_zero_unix_s','1798876702.3450618');
INSERT INTO "about" VALUES('finished','true');
CREATE TABLE bmodes (shot INTEGER PRIMARY KEY, peak REAL NOT NULL, levels BLOB NOT NULL);
INSERT INTO "bmodes" VALUES(0,1.0,X'000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000');
CREATE TABLE channels (shot INTEGER PRIMARY KEY, samples BLOB NOT NULL, echo BLOB);
INSERT INTO "channels" VALUES(0,X'FCFFFDFFFEFFFFFF0000010002000300',X'0100010001000100010001000100010001000100010001000100010001000100');
INSERT INTO "channels" VALUES(1,X'1403CAFFE30117003B01FD01B100DAFC',NULL);
INSERT INTO "channels" VALUES(2,X'CDFEA20232FC23FE8DFFF3FC3E036DFE',NULL);
INSERT INTO "channels" VALUES(3,X'0A026E02E8FCC4FC8F027FFDE200F2FD',X'4C0383FD9FFE590250FCE1028E00A4008EFC67FC7402D5FC59FDB0FE46FF7AFF');
INSERT INTO "channels" VALUES(4,X'4BFDC40112FD75035EFDEDFE16007300',NULL);
INSERT INTO "channels" VALUES(5,X'1903550156016102CA0046FCB7FD6702',NULL);
INSERT INTO "channels" VALUES(6,X'170092FF2EFD4C009CFC2300C700C6FE',NULL);
INSERT INTO "channels" VALUES(7,X'5EFE780319FEF90058FF6F015E021903',X'B3039C00BBFE26024BFD9A027DFDDAFD93FE87FC8A0170FE4AFD52FEA5FDEA02');
INSERT INTO "channels" VALUES(8,X'25FFB601A6FFA6FE9700EDFD77FDCD03',NULL);
INSERT INTO "channels" VALUES(9,X'370063FF2F01E30239FC9903C00256FE',NULL);
CREATE TABLE events (time_s REAL NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, details TEXT NOT NULL);
INSERT INTO "events" VALUES(499.95,'armed','Armed','{"plan":{"version":1,"test_lesion":false,"sonication":[{"x_mm":0.0,"power_w":14.0,"max_time_s":3.0,"target_depth_mm":6.0,"target_width_mm":null,"cooling_s":2.0},{"x_mm":5.0,"power_w":2.0,"max_time_s":0.5,"target_depth_mm":null,"target_width_mm":null,"cooling_s":2.0}],"keep_out":[]}}');
INSERT INTO "events" VALUES(499.96,'sonication_began','Sonication 1 began','{"index":0,"x_mm":0.0,"power_w":14.0,"drive_vpp":0.25,"max_time_s":3.0,"max_energy_j":25.2}');
CREATE TABLE maps (
    shot INTEGER PRIMARY KEY, oldest_s REAL NOT NULL, problem TEXT, snr_db REAL, lesions TEXT,
    shots INTEGER NOT NULL, shots_lost INTEGER NOT NULL,
    maps_withheld INTEGER NOT NULL, maps_skipped INTEGER NOT NULL
);
INSERT INTO "maps" VALUES(0,499.65,NULL,12.0,'[{"left_mm":-0.2,"right_mm":0.1,"top_mm":1.1,"bottom_mm":1.4,"depth_mm":0.4,"area_mm2":0.09}]',1,0,0,0);
CREATE TABLE pixels (shot INTEGER PRIMARY KEY, bmode INTEGER, surface_mm BLOB, probability BLOB);
INSERT INTO "pixels" VALUES(0,0,X'0000803F0000803F0000803F0000803F0000803F0000803F0000803F0000803F',X'7801636080813367CE8099E8344C1E420300D02C072D');
CREATE TABLE plans (id INTEGER PRIMARY KEY, plan TEXT NOT NULL);
INSERT INTO "plans" VALUES(1,'{"version":1,"test_lesion":false,"sonication":[{"x_mm":0.0,"power_w":14.0,"max_time_s":3.0,"target_depth_mm":6.0,"cooling_s":2.0},{"x_mm":5.0,"power_w":2.0,"max_time_s":0.5,"cooling_s":2.0}],"keep_out":[]}');
CREATE TABLE setups (id INTEGER PRIMARY KEY, settings TEXT NOT NULL, model_sha256 TEXT, model_card TEXT);
INSERT INTO "setups" VALUES(1,'{"probe":{"elements":4,"pitch_mm":0.3,"band_mhz":[4.0,7.0],"lens_delay_us":0.0,"centre_x_mm":0.0},"sampling":{"rate_mhz":62.5,"samples":4,"first_sample_us":0.0},"echo_sampling":{"rate_mhz":62.5,"samples":4,"first_sample_us":0.0},"focusing":{"sound_speed_m_per_s":1540.0,"f_number":1.0,"apodisation":"tukey","band_mhz":null,"time_zero_us":0.0},"grid":{"rows":6,"columns":8,"pixel_mm":0.1,"centre_x_mm":0.0,"top_mm":1.0},"wavelengths_nm":[780.0,775.0],"averages":2,"rate_hz":20.0,"min_snr_db":-30.0,"model":null,"simulated":true}',NULL,NULL);
CREATE TABLE shots (
    shot INTEGER PRIMARY KEY, setup INTEGER NOT NULL, time_s REAL NOT NULL, received_s REAL NOT NULL,
    wavelength_nm REAL, half INTEGER NOT NULL, energy_mj REAL, stage_mm REAL NOT NULL, problem TEXT
);
INSERT INTO "shots" VALUES(0,1,500.0,500.003,780.0,0,10.0,0.0,NULL);
INSERT INTO "shots" VALUES(1,1,500.05,500.053,780.0,1,11.0,0.0,'moving');
INSERT INTO "shots" VALUES(2,1,500.1,500.103,775.0,0,12.0,0.0,'refilling');
INSERT INTO "shots" VALUES(3,1,500.15,5.00152999999999963148e+02,775.0,1,10.0,0.0,'tuning');
INSERT INTO "shots" VALUES(4,1,500.2,500.203,780.0,0,11.0,0.0,'wavelength');
INSERT INTO "shots" VALUES(5,1,500.25,500.253,780.0,1,12.0,0.0,'energy');
INSERT INTO "shots" VALUES(6,1,500.3,500.303,775.0,0,10.0,0.0,'stray');
INSERT INTO "shots" VALUES(7,1,500.35,500.353,775.0,1,11.0,0.0,'hifu');
INSERT INTO "shots" VALUES(8,1,500.4,5.00402999999999963153e+02,780.0,0,12.0,0.0,'no_signal');
INSERT INTO "shots" VALUES(9,1,500.45,500.453,780.0,1,10.0,0.0,'model');
CREATE TABLE states (
    time_s REAL NOT NULL, state TEXT NOT NULL, activity TEXT NOT NULL, fault TEXT, stage_mm REAL NOT NULL,
    setup INTEGER, plan INTEGER, sonication INTEGER, elapsed_s REAL, energy_j REAL, instruments TEXT NOT NULL
);
INSERT INTO "states" VALUES(499.9,'imaging','',NULL,0.0,1,NULL,NULL,NULL,NULL,'{"laser":{"identity":"Pump 1","problem":null,"unconfirmed":false}}');
INSERT INTO "states" VALUES(500.4,'sonicating','',NULL,0.0,1,1,0,0.44,4.2,'{"laser":{"identity":"Pump 1","problem":null,"unconfirmed":false}}');
CREATE INDEX states_by_time ON states (time_s);
CREATE INDEX shots_by_time ON shots (time_s);
CREATE INDEX events_with_text ON events (time_s) WHERE text != '';
COMMIT;
