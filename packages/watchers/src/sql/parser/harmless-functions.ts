// Built-in functions that change nothing. Any other might be `debit(…)`, and so might another server's built-in.
// `log` and `broadcast` are left out, since apps give those names to functions that write.
import type { Dialect } from './tokenize.js';

const SHARED = `
abs acos ascii asin atan atan2 avg bin_to_uuid bit_and bit_count bit_length bit_or bit_xor cast ceil ceiling
char_length character_length chr coalesce concat concat_ws convert cos cot count cume_dist current_date
current_time current_timestamp current_user date decode degrees dense_rank div encode encrypt every exp
extract first_value floor format greatest host isopen json_array json_arrayagg json_exists json_object
json_objectagg json_query json_table json_value lag last_value lastval lead least left length like ln
localtime localtimestamp log10 lower lpad ltrim max md5 min mod mode now nth_value ntile nullif
octet_length overlaps percent_rank percentile_cont percentile_disc pi position pow power radians rank
regexp_instr regexp_replace regexp_substr repeat replace reverse right round row_number rpad rtrim
session_user sign sin soundex sqrt st_area st_asbinary st_asewkt st_asgeojson st_astext st_buffer
st_centroid st_contains st_covers st_distance st_distance_sphere st_distancesphere st_dwithin
st_geogfromtext st_geomfromgeojson st_geomfromtext st_intersection st_intersects st_length st_makeenvelope
st_makepoint st_point st_setsrid st_srid st_transform st_union st_within st_x st_y stddev stddev_pop
stddev_samp substr substring sum tan text time timestamp to_char trim upper uuid_to_bin var_pop var_samp
variance version xml`;

const POSTGRES = `
abbrev acosd acosh age any_value area array_agg array_append array_cat array_dims array_fill array_length
array_lower array_ndims array_position array_positions array_prepend array_remove array_replace
array_to_json array_to_string array_to_tsvector array_upper asind asinh atan2d atand atanh bool_and bool_or
bound_box btrim cardinality cbrt center clock_timestamp col_description convert_from convert_to
corr cosd cosh cotd covar_pop covar_samp crypt current_database current_schema current_schemas
current_setting currval date_bin date_part date_trunc datemultirange daterange diagonal diameter digest
enum_first enum_last enum_range factorial family format_type gcd gen_random_uuid gen_salt generate_series
generate_subscripts get_bit get_byte get_current_ts_config getdatabaseencoding grouping has_table_privilege
hashtext height hostmask inet_client_addr inet_client_port inet_merge inet_same_family inet_server_addr
inet_server_port initcap int4range int8range is_normalized isclosed isempty isfinite ishorizontal isparallel
isperp isvertical json_agg json_array_elements json_array_elements_text json_array_length json_build_array
json_build_object json_each json_each_text json_extract_path json_extract_path_text json_object_agg
json_object_keys json_populate_record json_populate_recordset json_scalar json_serialize json_strip_nulls
json_to_record json_to_recordset json_to_tsvector json_typeof jsonb_agg jsonb_array_elements
jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text
jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_agg jsonb_object_keys
jsonb_path_exists jsonb_path_exists_tz jsonb_path_match jsonb_path_match_tz jsonb_path_query
jsonb_path_query_array jsonb_path_query_array_tz jsonb_path_query_first jsonb_path_query_first_tz
jsonb_path_query_tz jsonb_populate_record jsonb_populate_recordset jsonb_pretty jsonb_set jsonb_set_lax
jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_to_tsvector jsonb_typeof justify_days
justify_hours justify_interval lcm levenshtein line lower_inc lower_inf lseg macaddr8_set7bit make_date
make_interval make_time make_timestamp make_timestamptz makeaclitem masklen min_scale multirange mxid_age
netmask network normalize notlike npoints num_nonnulls num_nulls nummultirange numnode numrange
obj_description overlay parse_ident pclose pg_backend_pid pg_column_size pg_current_xact_id pg_database_size
pg_get_constraintdef pg_get_expr pg_get_functiondef pg_get_indexdef pg_get_serial_sequence pg_get_triggerdef
pg_get_userbyid pg_get_viewdef pg_is_in_recovery pg_relation_size pg_size_pretty pg_sleep
pg_table_is_visible pg_total_relation_size pg_typeof phraseto_tsquery plainto_tsquery point popen querytree
quote_ident quote_literal quote_nullable radius random range_agg range_intersect_agg range_merge
regexp_count regexp_like regexp_match regexp_matches regexp_split_to_array regexp_split_to_table regr_avgx
regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy row_security_active
row_to_json scale set_bit set_byte set_config set_masklen setweight sha224 sha256 sha384 sha512
shobj_description similarity sind sinh slope split_part starts_with statement_timestamp string_agg
string_to_array string_to_table strip strpos tand tanh timeofday timezone to_ascii to_date to_hex to_json
to_jsonb to_number to_regclass to_regtype to_timestamp to_tsquery to_tsvector transaction_timestamp
translate trim_array trim_scale trunc ts_debug ts_delete ts_filter ts_headline ts_lexize ts_parse ts_rank
ts_rank_cd ts_rewrite ts_token_type tsmultirange tsquery_phrase tsrange tstzmultirange tstzrange
txid_current unaccent unistr unnest upper_inc upper_inf uuid_generate_v1 uuid_generate_v4 uuid_generate_v5
uuidv4 uuidv7 websearch_to_tsquery width width_bucket word_similarity xml_is_well_formed
xml_is_well_formed_content xml_is_well_formed_document xmlagg xmlcomment xmlexists xmlvalidate xpath
xpath_exists`;

const MYSQL = `
add_months adddate addtime aes_decrypt aes_encrypt against benchmark bin coercibility collation column_check
column_exists column_json column_list compress connection_id conv convert_tz crc32 crc32c curdate curtime
database date_add date_format date_sub datediff day dayname dayofmonth dayofweek dayofyear decode_histogram
des_decrypt des_encrypt elt export_set extractvalue field find_in_set found_rows from_base64 from_days
from_unixtime group_concat hex hour if ifnull inet6_aton inet6_ntoa inet_aton inet_ntoa insert instr is_ipv4
is_ipv4_compat is_ipv4_mapped is_ipv6 isnull json_array_append json_array_insert json_compact json_contains
json_contains_path json_depth json_detailed json_equals json_extract json_insert json_keys json_length
json_loose json_merge json_merge_patch json_merge_preserve json_normalize json_overlaps json_pretty
json_quote json_remove json_replace json_search json_set json_type json_unquote json_valid last_day
last_insert_id lcase lengthb load_file locate log2 make_set makedate maketime match median microsecond mid
minute month monthname name_const natural_sort_key nvl nvl2 oct old_password ord password period_add
period_diff quarter quote rand random_bytes row_count schema schemas sec_to_time second sformat sha sha1
sha2 sleep space std str_to_date strcmp subdate substring_index subtime sys_guid sysdate system_user
time_format time_to_sec timediff timestampadd timestampdiff to_base64 to_days to_seconds truncate ucase
uncompress uncompressed_length unhex unix_timestamp updatexml user utc_date utc_time utc_timestamp uuid
uuid_short week weekday weekofyear year yearweek`;

const SQLITE = `
changes glob group_concat hex ifnull iif instr json json_array_length json_each json_extract
json_group_array json_group_object json_set json_type json_valid julianday last_insert_rowid printf quote
random sqlite_version strftime total typeof unixepoch`;

/** Words of the grammar, and types, that a bracket can follow. */
const KEYWORDS = `
select from where and or not in exists any all some as on using join lateral values value over filter group
by within having when then else case between is like ilike distinct union intersect except limit offset with
recursive materialized array row rows rollup cube sets partition index key interval of for to columns
tablesample system bernoulli repeatable zone div xor regexp rlike binary explain char character varchar
varying decimal numeric float bit datetime timestamptz vector`;

const namesWith = (own: string): ReadonlySet<string> =>
  new Set(`${KEYWORDS}${SHARED}${own}`.trim().split(/\s+/));
const NAMES = { postgres: namesWith(POSTGRES), mysql: namesWith(MYSQL), sqlite: namesWith(SQLITE) };

/** A function of any other schema is the app's own, whatever its name. */
export function isHarmlessFunction(name: string, schema: string | undefined, dialect: Dialect): boolean {
  return (schema === undefined || schema === 'pg_catalog') && NAMES[dialect].has(name);
}
